"""Tokens, strings, decoding and retrieval."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .draw import NEURAL, Draw
from .family import Program, loop, matmul


@loop
def embedding_bag(draw: Draw) -> Program:
    texts, length, width = draw.sizes(
        (3e5, 1e7), texts=(16, 2000), length=(8, 300), width=(16, 400)
    )
    words = draw.size(words=(1e3, 3e4))

    def pool(table: Array, tokens: Array, lengths: Array) -> Array:
        present = jnp.arange(length) < lengths[:, None]
        return (table[tokens] * present[..., None]).sum(1) / lengths[:, None]

    tokens, lengths = (
        draw.indices(texts, length, below=words),
        1 + draw.indices(texts, below=length),
    )
    return Program(pool, draw.normal(words, width), tokens, lengths)


@loop
def candidate_scores(draw: Draw) -> Program:
    draw.type(*NEURAL)
    rows, picks = draw.sizes((1e5, 4e6), rows=(300, 1e4), picks=(10, 600))
    words = draw.size(words=(100, 1500))
    return Program(
        lambda scores, wanted: jnp.take_along_axis(scores, wanted, 1),
        draw.normal(rows, words),
        draw.indices(rows, picks, below=words),
    )


@loop
def prune_vocabulary(draw: Draw) -> Program:
    draw.type("f32", "s32", "u16")
    texts, kept = draw.sizes((1e5, 3e6), texts=(100, 4000), kept=(100, 4000))
    return Program(
        lambda counts, columns: jnp.take(counts, columns, axis=1),
        draw.uniform(texts, 2 * kept, high=1000),
        draw.indices(kept, below=2 * kept),
    )


@loop
def viterbi(draw: Draw) -> Program:
    steps, states = draw.sizes((5e3, 2e5), steps=(200, 1e4), states=(5, 80))

    def decode(emissions: Array, transitions: Array) -> tuple[Array, Array]:
        def forward(best: Array, emission: Array) -> tuple[Array, Array]:
            scores = best[:, None] + transitions
            return scores.max(0) + emission, scores.argmax(0)

        best, pointers = lax.scan(forward, emissions[0], emissions[1:])
        _, path = lax.scan(lambda at, row: (row[at], at), best.argmax(), pointers, reverse=True)
        return best.max(), path

    return Program(decode, draw.normal(steps, states), draw.normal(states, states))


@loop
def edit_distances(draw: Draw) -> Program:
    draw.type("u8")
    pairs, length = draw.sizes((2e3, 2e4), pairs=(10, 2000), length=(8, 150))

    def levenshtein(a: Array, b: Array) -> Array:
        columns = jnp.arange(length + 1)

        def step(row: Array, letter: Array) -> tuple[Array, None]:
            best = jnp.minimum(row[1:] + 1, row[:-1] + (b != letter))
            return lax.cummin(jnp.concatenate([row[:1] + 1, best]) - columns) + columns, None

        return lax.scan(step, columns, a)[0][-1]

    return Program(jax.vmap(levenshtein), *draw.integers(2, pairs, length, low=97, high=101))


@loop
def min_hash(draw: Draw) -> Program:
    draw.type("u32", "u32", "u64")
    texts, length, hashes = draw.sizes(
        (5e5, 3e7), texts=(10, 2000), length=(30, 1000), hashes=(8, 128)
    )

    def signatures(tokens: Array, salts: Array) -> Array:
        shingles = (tokens[:, :-2] * 31 + tokens[:, 1:-1]) * 31 + tokens[:, 2:]
        mixed = (shingles[..., None] ^ salts) * 0x45D9F3B
        return ((mixed ^ mixed >> 16) % 1_000_003).min(1)

    return Program(
        signatures, draw.integers(texts, length, high=50_000), draw.integers(hashes, high=2**32)
    )


@loop
def hamming_search(draw: Draw) -> Program:
    draw.type("u8", "u32", "u64")
    queries, texts, words = draw.sizes(
        (4e5, 2e7), queries=(1, 100), texts=(2e3, 2e5), words=(2, 48)
    )

    def distances(wanted: Array, codes: Array) -> Array:
        return jnp.bitwise_count(wanted[:, None] ^ codes).sum(-1, dtype=jnp.int32)

    limit = 2 ** int(draw.type_name[1:])
    return Program(distances, *(draw.integers(n, words, high=limit) for n in (queries, texts)))


@loop
def strip_punctuation(draw: Draw) -> Program:
    draw.type("u8")
    length = draw.size(bytes=(2e4, 1.5e6))

    def clean(text: Array) -> tuple[Array, Array]:
        lower = jnp.where((text >= ord("A")) & (text <= ord("Z")), text + 32, text)
        kept = (lower >= ord("a")) & (lower <= ord("z")) | (lower == ord(" "))
        places = jnp.where(kept, kept.cumsum() - 1, length)
        return jnp.zeros_like(text).at[places].set(lower, mode="drop"), kept.sum()

    return Program(clean, draw.integers(length, low=32, high=127))


@loop
def nucleus_ranking(draw: Draw) -> Program:
    batch, words = draw.sizes((2e3, 1e5), batch=(1, 16), words=(2e3, 6e4))

    def ranked_mass(logits: Array) -> tuple[Array, Array]:
        order = jnp.argsort(logits, descending=True)
        return order, jax.nn.softmax(jnp.take_along_axis(logits, order, 1)).cumsum(1)

    return Program(ranked_mass, draw.normal(batch, words, scale=2))


@loop
def beam_search_step(draw: Draw) -> Program:
    batch, beams, words = draw.sizes((1e5, 5e6), batch=(1, 32), beams=(2, 10), words=(2e3, 6e4))

    def extend(scores: Array, logits: Array) -> tuple[Array, ...]:
        totals = scores[..., None] + jax.nn.log_softmax(logits)
        best, places = lax.top_k(totals.reshape(batch, -1), beams)
        return best, *jnp.divmod(places, words)

    return Program(extend, draw.normal(batch, beams), draw.normal(batch, beams, words, scale=3))


@matmul
def cosine_retrieval(draw: Draw) -> Program:
    queries, texts, width = draw.sizes(
        (3e6, 3e8), queries=(1, 100), texts=(2e3, 3e4), width=(64, 500)
    )

    def similarities(wanted: Array, index: Array) -> Array:
        return wanted / jnp.linalg.norm(wanted, axis=1, keepdims=True) @ index.T

    return Program(similarities, draw.normal(queries, width), draw.normal(texts, width))
