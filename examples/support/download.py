"""Downloads a model from Hugging Face, and prints its folder as JSON."""

import json
import sys

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

disable_progress_bars()
print(json.dumps(snapshot_download(sys.argv[1], allow_patterns=["*.json", "model.safetensors"])))
