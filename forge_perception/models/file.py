"""The model file: weights in safetensors, with everything else in its metadata."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from forge_perception.errors import ModelError
from forge_perception.storage import replacing

FORMAT_VERSION = 3
READABLE = ("1", "2", "3")  # 2 has no `change`, nor 1 `height_waves` or `relief`; they mean none


class Network(nn.Module):
    """A network that is built from one frozen dataclass of sizes."""

    kind: str  # names it in a model file, and names its shipped file
    entry_points: tuple[str, ...] = ()  # methods besides `forward` that are scripted
    if TYPE_CHECKING:  # TorchScript would try to compile these
        architecture_type: Any
        architecture: Any


NetworkType = TypeVar("NetworkType", bound=Network)


@dataclass(frozen=True)
class Model(Generic[NetworkType]):
    network: NetworkType
    training: dict[str, Any]
    path: Path
    sha256: str


def shipped(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}.safetensors")


def save_model(path: Path, network: Network, training: dict[str, Any]) -> None:
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "network": network.kind,
        "architecture": json.dumps(asdict(network.architecture)),
        "training": json.dumps(training),
    }
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(weights, metadata))


def load_model(network_type: type[NetworkType], path: str | Path | None) -> Model[NetworkType]:
    """The model at `path`, or the shipped one. No code in the file is run."""
    path = Path(path).expanduser() if path else shipped(network_type.kind)
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path}: not a readable safetensors file ({error})") from error
    if metadata.get("network") != network_type.kind:
        found = metadata.get("network", "an unknown network")
        raise ModelError(f"{path}: holds {found}, where {network_type.kind} is needed")
    if metadata.get("format_version") not in READABLE:
        raise ModelError(
            f"{path}: has model format {metadata.get('format_version')}, and this release reads "
            f"up to format {FORMAT_VERSION}"
        )
    try:
        sizes = json.loads(metadata["architecture"])
        sizes = {
            key: tuple(size) if isinstance(size, list) else size for key, size in sizes.items()
        }
        network = network_type(network_type.architecture_type(**sizes))
        network.load_state_dict(weights)
        training = json.loads(metadata["training"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{path}: its weights and metadata do not match ({error})") from error
    if not all(value.isfinite().all() for value in weights.values()):
        raise ModelError(f"{path}: holds weights that are not finite")
    return Model(network.eval(), training, path, hashlib.sha256(path.read_bytes()).hexdigest())
