"""Python runs this at start-up, because the launcher puts its folder on PYTHONPATH.

Every Python that the job starts gets here, however old, so the syntax stays plain.
"""

import os
import sys

if sys.version_info[:2] >= (3, 10):
    import _hangscope

    _hangscope.install()

# Step aside for the sitecustomize that we shadow, leaving sys.path as the job would have had it.
_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_ours = sys.modules.pop(__name__)
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _ours)
