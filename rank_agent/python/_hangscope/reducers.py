"""Says how far each DistributedDataParallel model has come, once a mismatch has hung the job."""

import gc
import re
import sys
import traceback
from typing import Any

from . import handlers, probe

_MOST_NAMES = 200


def serve() -> None:
    handlers.register(":reducers", _handle)


def _handle(request: handlers.Request) -> None:
    module = sys.modules.get("torch.nn.parallel.distributed")
    if module is None or _in_backward():
        return
    kind = module.DistributedDataParallel
    referrers = gc.get_referrers(kind, *kind.__subclasses__())
    models = [one for one in referrers if issubclass(type(one), kind) and "logger" in vars(one)]
    names = [name for one in models for name in _without_gradient(one)]
    passes = sum(map(_forward_passes, models))
    request.reply(probe.as_bytes("\n".join([str(passes), *names[:_MOST_NAMES]])))


def _in_backward() -> bool:
    """The reducer and its logger are then locked."""
    return any(
        "/torch/autograd/" in frame.f_code.co_filename
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    )


def _forward_passes(model: Any) -> int:
    # Only this brings the logger's count up to date.
    model.logger.set_error_and_log("the ranks have made different collective calls")
    return int(model._get_ddp_logging_data()["iteration"])


def _without_gradient(model: Any) -> list[str]:
    try:
        model.reducer._check_reducer_finalized()
    except RuntimeError as error:
        if found := re.search(
            r"indices which did not receive grad for rank \d+:([ \d]+)", str(error)
        ):
            names = [
                name
                for name, parameter in model.module.named_parameters()
                if parameter.requires_grad and name not in model.parameters_to_ignore
            ]
            return [names[int(index)] for index in found[1].split()]
    return []
