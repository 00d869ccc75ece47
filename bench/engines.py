"""The other engines' side of the benchmark. It speaks as xla.py does."""

import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic


class MiniLM(torch.nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(folder)

    def read(self, path, shape):
        return torch.from_numpy(np.fromfile(path, np.uint32).reshape(shape).astype(np.int64))

    def forward(self, ids):
        return self.model(input_ids=ids).last_hidden_state


class ImageClassifier(torch.nn.Module):
    def __init__(self, folder):
        super().__init__()
        model = transformers.AutoModelForImageClassification.from_pretrained(folder)
        self.model = model.to(memory_format=torch.channels_last)

    def read(self, path, shape):
        return torch.from_numpy(np.fromfile(path, np.float32).reshape(shape)).permute(0, 3, 1, 2)

    def forward(self, pixels):
        return self.model(pixels).logits


def onnx_session(path):
    options = onnxruntime.SessionOptions()
    # Otherwise its threads would spin on through the other sides' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


class Peer:
    def versions(self):
        return [
            ["PyTorch", torch.__version__],
            ["ONNX Runtime", onnxruntime.__version__],
            ["OpenVINO", openvino.__version__.split("-")[0]],
        ]

    def load(self, files, name, folder, shape):
        """Reads Rexla's input and result, and says if an engine's result differs."""
        model = (MiniLM if name == "mini_lm" else ImageClassifier)(folder).eval()
        given, exported = model.read(Path(files, "0"), shape), Path(files, "model.onnx")
        torch.onnx.export(model, (given,), exported, input_names=["given"], dynamo=False)
        session = onnx_session(exported)
        feeds = {"given": np.ascontiguousarray(given.numpy())}
        settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.compile_model(exported, "CPU", settings).create_infer_request()
        self.engines = {
            "PyTorch": torch.inference_mode()(lambda: model(given).numpy()),
            "ONNX Runtime": lambda: session.run(None, feeds)[0],
            "OpenVINO": lambda: request.infer(feeds)[0],
        }
        if name == "mini_lm":
            quantize_dynamic(exported, Path(files, "int8.onnx"))
            in_int8 = onnx_session(Path(files, "int8.onnx"))
            self.in_int8 = lambda: in_int8.run(None, feeds)[0]
        expected = np.fromfile(Path(files, "1"), np.float32)
        for engine, run in self.engines.items():
            if not np.allclose(run().ravel(), expected, atol=2e-3):
                return f"{engine} gives another result"
        return None

    def run(self, engine, calls):
        run = self.in_int8 if engine == "int8" else self.engines[engine]
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - start) / calls


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    peer = Peer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        with contextlib.redirect_stdout(sys.stderr):
            answer = getattr(peer, method)(*arguments)
        print(json.dumps(answer), flush=True)
