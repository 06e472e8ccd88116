# What the real drivers need. Put your own values in a file of this shape and pass it as
# params_file:=. Every parameter is in docs/reference.md.
/**/forging_segmenter:
  ros__parameters:
    unit: m
    # The Mech-Eye driver captures only when called. The launch file maps this name to its service.
    capture_service: capture_point_cloud
    capture_rate: 1.0

/**/hole_inspector:
  ros__parameters:
    unit: mm

/**/sim_cell:
  ros__parameters:
    frame_rate: 0.0
    tf: true
