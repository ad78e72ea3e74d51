"""The n-gram model against NLTK's, and TF-IDF against scikit-learn's."""

import numpy as np
from nltk import everygrams, lm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from glossax.cleaning import ngrams
from glossax.tasks.linear import tfidf
from glossax.tasks.task import softmax
from glossax.text import conllu
from tests.samples import SAMPLE


def test_kneser_ney_equals_that_of_nltk():
    rng = np.random.default_rng(0)
    train, test = np.tile(rng.integers(7, size=120), 2), rng.integers(7, size=200)
    theirs, words = lm.KneserNeyInterpolated(3, discount=0.8), list(map(str, train))
    theirs.fit([everygrams(words, max_len=3)], words)
    expected = [theirs.score(str(test[at]), list(map(str, test[at - 2 : at]))) for at in range(2, len(test))]
    np.testing.assert_allclose(ngrams.fit_stream(train, 7, 3, unseen=0).probabilities(test)[2:], expected, rtol=1e-5)


def test_tfidf_and_its_regression_equal_those_of_scikit_learn():
    def read(name):
        sentences = conllu.read(SAMPLE / name)
        return [" ".join(filter(str.isalpha, one.words)) for one in sentences], [len(one) % 3 for one in sentences]

    grams = TfidfVectorizer(analyzer="char", ngram_range=(2, 5)).build_analyzer()

    def features(text):
        return [feature for word in text.lower().split() for feature in (f"={word}", *grams(f" {word} "))]

    (train, labels), (dev, _) = read("train.conllu"), read("dev.conllu")
    vectorizer = TfidfVectorizer(analyzer=features, sublinear_tf=True)
    theirs = LogisticRegression(C=1 / tfidf._PENALTY, tol=1e-8, max_iter=1000).fit(
        vectorizer.fit_transform(train), labels
    )
    table = tfidf.fit([[text] for text in train], np.eye(3)[labels], tfidf.softmax_loss)
    found = softmax(tfidf.logits(table, [[text] for text in dev]))
    np.testing.assert_allclose(found, theirs.predict_proba(vectorizer.transform(dev)), atol=0.01)
