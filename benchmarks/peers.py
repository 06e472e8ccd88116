"""What we are compared with. None of it is used by the product."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forge_perception.arrays import Array
from forge_perception.forging.network.pbnet import MFAM, PBNet
from forge_perception.holes.measure.circle import Circle, fit_circle
from forge_perception.models.file import load_model


class SampledMFAM(MFAM):
    def warp(self, maps: Tensor, offsets: Tensor) -> Tensor:
        side = maps.size(2)
        cells = torch.linspace(1 / side - 1, 1 - 1 / side, side)
        steps = offsets * (2 / side)
        places = torch.stack([cells + steps[:, 1], cells[:, None] + steps[:, 0]], 3)
        return nn.functional.grid_sample(maps, places, align_corners=False)


class Exportable(nn.Module):
    """The shipped PBNet, with P2B, B2P and MFAM in the operators that ONNX has kernels for."""

    def __init__(self) -> None:
        super().__init__()
        self.network = load_model(PBNet, None).network
        for align in self.network.bev.decoder:
            align.__class__ = SampledMFAM

    def forward(self, points: Tensor) -> Tensor:
        network, grid = self.network, self.network.grid
        cells = network.cells(points)
        features = network.point_mlp(points, cells)
        index = cells[:, :1].long() * grid + cells[:, 1:].long()

        def pooled(values: Tensor) -> Tensor:
            empty = torch.full((grid * grid, values.size(1)), -1e9)
            most = empty.scatter_reduce(0, index.expand_as(values), values, "amax")
            return torch.where(most > -1e9, most, 0.0).T.reshape(1, -1, grid, grid)

        assert network.relief
        maps = network.bev(pooled(network.narrow(features)) + network.relief(pooled(points[:, 2:])))
        places = ((2 * cells + 1) / grid - 1).flip(1)[None, None]
        read = nn.functional.grid_sample(maps, places, align_corners=False)[0, :, 0].T
        return network.head(network.wffm(features, network.widen(read)))


def onnx_session() -> Any:
    import onnxruntime

    exported = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example, sizes = (torch.rand(100, 3) - 0.5,), {"points": {0: "n"}}
        torch.onnx.export(
            Exportable().eval(),
            example,
            exported,
            dynamo=False,
            opset_version=18,
            input_names=["points"],
            dynamic_axes=sizes,
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(exported.getvalue(), options, ["CPUExecutionProvider"])


def open3d_holes(points: Array, pitch: float = 0.00025) -> list[Circle]:
    """Boundary points, clusters, and least squares on the clusters that are round."""
    import open3d

    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor(points))
    cloud.estimate_normals(max_nn=16, radius=3 * pitch)
    boundary = cloud.compute_boundary_points(radius=3 * pitch, max_nn=30)[0]
    groups, places = boundary.cluster_dbscan(4 * pitch, 3).numpy(), boundary.point.positions.numpy()
    circles = []
    for group in np.flatnonzero(np.bincount(groups[groups >= 0]) >= 20):
        rim = places[groups == group].astype(float)
        circle = fit_circle(rim, steps=5)
        if 0.0019 < circle.radius < 0.062 and circle.cylindrical(rim)[0].std() < 0.5 * pitch:
            circles.append(circle)
    return circles


def open3d_locator(model: Array, voxel: float) -> Callable[[Array], Array]:
    """FPFH, RANSAC and point-to-plane ICP, which give one motion of the model for a scene."""
    import open3d

    methods, within = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid

    def described(points: Array) -> tuple[Any, Any, Any]:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float)))
        coarse = cloud.voxel_down_sample(voxel)
        for each in (cloud, coarse):
            each.estimate_normals(within(2 * voxel, 30))
            each.orient_normals_towards_camera_location()
        return cloud, coarse, methods.compute_fpfh_feature(coarse, within(5 * voxel, 100))

    own = described(model)

    def locate(points: Array) -> Array:
        scene = described(points)
        checks = [methods.CorrespondenceCheckerBasedOnEdgeLength(0.9)]
        rough = methods.registration_ransac_based_on_feature_matching(
            own[1], scene[1], own[2], scene[2], True, 1.5 * voxel, checkers=checks
        ).transformation
        planes = methods.TransformationEstimationPointToPlane()
        return methods.registration_icp(own[0], scene[0], voxel, rough, planes).transformation

    return locate


def republish() -> None:
    """A bare rclpy node that sends each cloud straight back."""
    import rclpy
    from sensor_msgs.msg import PointCloud2

    rclpy.init()
    node = rclpy.create_node("republisher")
    node.create_subscription(
        PointCloud2, "~/input", node.create_publisher(PointCloud2, "~/labeled", 5).publish, 8
    )
    try:
        rclpy.spin(node)
    except KeyboardInterrupt:
        rclpy.try_shutdown()
