"""llama.cpp's side of the benchmark, and the GGUF files that both sides read. It speaks as xla.py does."""

import json
import os
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import llama_cpp
import numpy as np
from safetensors.torch import load_file
from tokenizers import Tokenizer

THREADS = len(os.sched_getaffinity(0))

# Llama 3.2 1B's sizes.
LARGER = {
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rope_theta": 500_000.0,
    "rms_norm_eps": 1e-5,
}


def checkpoint(folder):
    config = json.loads(Path(folder, "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    size = config["hidden_size"] // config["num_attention_heads"]
    tensors = {}
    for name, tensor in load_file(Path(folder, "model.safetensors")).items():
        array = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:
            array = array.reshape(-1, 2, size // 2, array.shape[1]).swapaxes(1, 2)
        tensors[names.get_name(name, [".weight"])] = array.reshape(tensor.shape)
    return config, tensors


def random_model():
    width, inner = LARGER["hidden_size"], LARGER["intermediate_size"]
    keys = width // LARGER["num_attention_heads"] * LARGER["num_key_value_heads"]
    values = np.random.default_rng(0).normal(0, 0.02, 1_000_003).astype(np.float16)
    rows = {"attn_q": width, "attn_k": keys, "attn_v": keys, "attn_output": width}
    shapes = {name: (count, width) for name, count in rows.items()}
    shapes |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    block = {name: np.resize(values, shape) for name, shape in shapes.items()}
    block |= dict.fromkeys(["attn_norm", "ffn_norm"], np.ones(width, np.float32))
    tensors = {"token_embd": np.resize(values, (LARGER["vocab_size"], width))}
    tensors["output_norm"] = block["attn_norm"]
    for number in range(LARGER["num_hidden_layers"]):
        tensors |= {f"blk.{number}.{name}": array for name, array in block.items()}
    return LARGER, {f"{name}.weight": array for name, array in tensors.items()}


def write(path, config, tensors):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_context_length(8192)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    for name, array in tensors.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Peer:
    def version(self):
        return llama_cpp.__version__

    def file(self, cache, folder, kind):
        """The path of a checkpoint as GGUF, or without a folder of the larger model."""
        name = "checkpoint" if folder else "random"
        source, path = Path(cache, f"{name}.gguf"), Path(cache, f"{name}-{kind}.gguf")
        if not source.exists():
            write(source.with_suffix(".new"), *(checkpoint(folder) if folder else random_model()))
            source.with_suffix(".new").rename(source)
        if kind == "F32":
            return str(source)
        if not path.exists():
            options = llama_cpp.llama_model_quantize_default_params()
            options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
            if llama_cpp.llama_model_quantize(bytes(source), bytes(path), options):
                raise RuntimeError(f"llama.cpp cannot make {path}")
        return str(path)

    def text(self, folder, count):
        """The tokens of some of Python's reference manual."""
        text = " ".join((topics["objects"] + topics["execmodel"] + topics["types"]).split())
        return Tokenizer.from_file(f"{folder}/tokenizer.json").encode(text).ids[:count]

    def load(self, path, keeps_logits):
        self.model = llama_cpp.Llama(
            path,
            n_ctx=1280,
            n_threads=THREADS,
            n_threads_batch=THREADS,
            logits_all=keeps_logits,
            verbose=False,
        )

    def generate(self, prompt, steps):
        """The seconds for each token of the prompt, and for each step after it."""
        self.model.reset()
        start = time.perf_counter()
        self.model.eval(list(range(1000, 1000 + prompt)))
        middle = time.perf_counter()
        for step in range(steps):
            self.model.eval([2000 + step])
        return [(middle - start) / prompt, (time.perf_counter() - middle) / steps]

    def logits(self, files, tokens):
        self.model.reset()
        self.model.eval(tokens)
        self.model.scores[: len(tokens)].tofile(Path(files, "0"))


if __name__ == "__main__":
    silence = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(silence, None)
    peer = Peer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, method)(*arguments)), flush=True)
