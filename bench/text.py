"""madlib_fit on free text, against linear models from scikit-learn, and madlib_embed_table against ONNX Runtime."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import tokenizers
from huggingface_hub import hf_hub_download
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from bench.database import Database
from bench.tables import load
from bench.trees import cpu_seconds_of

_BANKING77 = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data"
_ENCODER = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_PEER_BATCH = 32


def run(database: Database, folder: str) -> None:
    """`folder` has train.csv and test.csv, with the columns text and category. BANKING77 is fetched if it is empty."""
    try:
        train, test = (pd.read_csv(f"{folder or _BANKING77}/{name}.csv", dtype=str) for name in ("train", "test"))
    except OSError as error:
        print(f"\nThe text benchmark was not run: {error}. Pass the folder of its data, as text:FOLDER.")
        return
    load(database, "text_train", train)
    load(database, "text_test", test)
    load_encoder(database)

    print("\n| Text | Accuracy | Seconds | Peer | Its accuracy |\n|---|---|---|---|---|")
    print(f"| No encoder | {_fit(database, '{}')} | TF-IDF and a linear SVM | {_svm_accuracy(train, test):.4f} |")
    ours = _fit(database, '{"text": {"encoder": "minilm"}}')
    train_vectors, test_vectors = (_vectors(database, rows) for rows in (train, test))
    peer = LogisticRegression(C=30, max_iter=1000).fit(train_vectors, train.category).score(test_vectors, test.category)
    print(f"| {_ENCODER} | {ours} | Logistic regression on its vectors | {peer:.4f} |", flush=True)

    rate, bare = _our_rate(database, test), _bare_rate(list(test.text))
    print(f"\nTexts for each CPU second: {rate:.0f}, {rate / bare:.2f} times ONNX Runtime's {bare:.0f} (target 0.8)")


def load_encoder(database: Database) -> None:
    command = [sys.executable, "-m", "pgkeras.cli", "encoder", "minilm", _ENCODER, "--replace", "-d", database.dsn]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _fit(database: Database, encoding: str) -> str:
    started = time.perf_counter()
    database.run("SELECT madlib_fit('text_train', 'text_model', 'category', encoding := %s, replace := true)", encoding)
    seconds = time.perf_counter() - started
    accuracy = dict(database.rows("SELECT * FROM madlib_evaluate('text_model', 'text_test')"))["accuracy"]
    return f"{accuracy:.4f} | {seconds:.0f}"


def _svm_accuracy(train: pd.DataFrame, test: pd.DataFrame) -> float:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC(random_state=0)).fit(train.text, train.category)
    return float(model.score(test.text, test.category))


def _vectors(database: Database, rows: pd.DataFrame) -> np.ndarray:
    load(database, "text_rows", rows.reset_index(names="id"))
    _embed_rows(database)
    return np.array([vector for (vector,) in database.rows("SELECT embedding FROM text_vectors ORDER BY id")])


def _embed_rows(database: Database) -> None:
    database.run("SELECT madlib_embed_table('minilm', 'text_rows', 'text_vectors', 'id', 'text', replace := true)")


def _our_rate(database: Database, rows: pd.DataFrame) -> float:
    """Backend and worker together, with the encoder loaded. NaN on Greenplum, where the segments do the work."""
    load(database, "text_rows", rows.reset_index(names="id"))
    backend = database.value("SELECT pg_backend_pid()")
    database.run("SELECT madlib_embed('minilm', '')")  # An idle worker may have ended.
    started = cpu_seconds_of(backend)
    _embed_rows(database)
    return float("nan") if database.is_greenplum else len(rows) / (cpu_seconds_of(backend) - started)


def _bare_rate(texts: Sequence[str]) -> float:
    """At its best: one thread, and batches of texts that are alike in length. Tokenising is not counted."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(hf_hub_download(_ENCODER, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKENS)
    encode = tokenizer.compile().encode
    ordered = sorted((encode(text).ids for text in texts), key=len)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(_ENCODER, "onnx/model.onnx"), options)
    started = time.process_time()
    for start in range(0, len(ordered), _PEER_BATCH):
        batch = ordered[start : start + _PEER_BATCH]
        ids = np.array([[*tokens, *[0] * (len(batch[-1]) - len(tokens))] for tokens in batch])
        session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)})
    return len(texts) / (time.process_time() - started)
