"""Prints, as JSON, what PyTorch and transformers make of an example's input."""

import json
import sys
import wave

import numpy as np
import transformers
from PIL import Image


def generate(prompt):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=40, do_sample=False, no_repeat_ngram_size=2)
    return tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def classify(path):
    processor = transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-50")
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    logits = model(**processor(Image.open(path), return_tensors="pt")).logits[0]
    return [model.config.id2label[index] for index in logits.topk(5).indices.tolist()]


def transcribe(path):
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    with wave.open(path) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.generate(features, language="en", task="transcribe", do_sample=False)
    return processor.batch_decode(tokens, skip_special_tokens=True)[0]


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    task = {"generate": generate, "classify": classify, "transcribe": transcribe}[sys.argv[1]]
    print(json.dumps(task(sys.argv[2])))
