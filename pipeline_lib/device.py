"""Where networks train and predict. It belongs to the machine, and so is no part of a study."""

import os
from typing import TYPE_CHECKING, Literal, get_args

from pipeline_lib.errors import InputError

if TYPE_CHECKING:
    import torch

Device = Literal["auto", "cpu", "cuda"]
DEVICE_VARIABLE = "COHORTLINE_DEVICE"


def use_device(device: Device | None) -> None:
    """For the rest of this process. A GPU is tried at once, so that no work precedes its error."""
    if device:
        os.environ[DEVICE_VARIABLE] = device
    if _wanted() == "cuda":
        chosen_device()


def chosen_device() -> "torch.device":
    import torch

    if (wanted := _wanted()) == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        # A GPU can be listed, and still be too old or too new for this build of torch.
        torch.ones(1, device=wanted).add(1).item()
    except (AssertionError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"The device {wanted} was asked for and cannot be used: {cause}") from None
    return torch.device(wanted)


def device_name() -> str:
    import torch

    return f"cuda ({torch.cuda.get_device_name()})" if chosen_device().type == "cuda" else "cpu"


def _wanted() -> str:
    wanted = (os.environ.get(DEVICE_VARIABLE) or "auto").strip().lower()
    if wanted not in get_args(Device):
        raise InputError(f"{DEVICE_VARIABLE} is '{wanted}', and must be auto, cpu or cuda.")
    return wanted
