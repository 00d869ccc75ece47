"""Prints, as JSON, ONNX Runtime's all-MiniLM-L6-v2 embeddings of the sentences given."""

import json
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def embed(sentence):
    tokens = tokenizer.encode(sentence)
    ids = np.array([tokens.ids[: sum(tokens.attention_mask)]])  # Without the padding.
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


print(json.dumps([embed(sentence) for sentence in sys.argv[1:]]))
