"""The losses of gradient boosting, one in each module. Importing a module registers its loss."""

import importlib
import pkgutil

from gputree.losses._base import REGISTRY, GrownTree, Loss, class_loss, find_loss, loss_names

__all__ = ["REGISTRY", "GrownTree", "Loss", "class_loss", "find_loss", "loss_names"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
