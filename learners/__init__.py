"""Few-shot image classification: data → episodes → backbone → localizer → pooling → learner → train → score.

Public are the names in `__all__`, here and in modules without a leading underscore. The rest is internal.
"""

from fewsweep_io.errors import InputError

__all__ = ["InputError"]
