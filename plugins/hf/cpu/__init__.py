"""On a CPU, the weights are converted once, kept on disk, and multiplied by ONNX Runtime."""

import os

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
