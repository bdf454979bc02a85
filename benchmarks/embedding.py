"""Texts as unit vectors from all-MiniLM-L6-v2, kept on disk so that each set is embedded once."""

import hashlib
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of the sentence-transformers model
CACHE = Path.home() / ".cache" / "streamproc-benchmarks"
MOST_TOKENS = 128
BATCH = 64


def embedded(texts):
    path = CACHE / f"{digest(texts)}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npy")
        np.save(partial, run_model(texts))
        partial.replace(path)
    return np.load(path)


def digest(texts):
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


def run_model(texts):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.enable_padding()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    by_length, sums = np.argsort([len(text) for text in texts]), []  # texts of like length need little padding
    for start in range(0, len(texts), BATCH):
        batch = tokenizer.encode_batch([texts[row] for row in by_length[start : start + BATCH]])
        ids, mask = np.array([(each.ids, each.attention_mask) for each in batch], np.int64).swapaxes(0, 1)
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
        sums.append(tokens.sum(axis=1, where=mask[:, :, None] > 0))
    vectors = np.concatenate(sums)[np.argsort(by_length)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
