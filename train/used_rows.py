"""Training only the word embeddings that the data uses.

The others would get no gradient and have no weight decay, so the result is the same. A small treebank uses 2% of
mBERT's table, which is half of the model.
"""

import numpy as np

from glossax.models.encoder import Params, with_word_table, word_table


def narrow(params: Params, rows: np.ndarray) -> Params:
    """The parameters with only these rows of the word table."""
    return params | {"encoder": with_word_table(params["encoder"], word_table(params["encoder"])[rows])}


def widen(params: Params, rows: np.ndarray, table: np.ndarray) -> Params:
    """Narrowed parameters with the whole `table` again, into which their rows are written."""
    table[rows] = word_table(params["encoder"])
    return params | {"encoder": with_word_table(params["encoder"], table)}
