"""From a formula to a `Model`, which turns any source's rows into the numeric columns of a `Chunk`.

The stages are parsing, binding to a source, learning from its rows, and building chunks.
"""
