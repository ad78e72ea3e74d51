"""Fine-tuned hub models against transformers, and real tokenizers on spans and alignments."""

import jax
import numpy as np
import pytest
import torch
import transformers

import glossax
from glossax.tasks.normalize.normalization import is_copied
from glossax.tasks.normalize.piece_alignment import Speller
from glossax.tasks.qa import answering
from glossax.tasks.registry import TASKS
from glossax.text import packing
from glossax.workflows import model_sources
from glossax.workflows.inference import predict
from tests.samples import awkward, real_data


def test_a_hub_entity_model_gives_the_same_logits_and_keeps_its_labels():
    name, words = "dslim/bert-base-NER", ["Angela", "Merkel", "met", "Siemens", "engineers", "in", "Ouagadougou", "."]
    inputs = transformers.AutoTokenizer.from_pretrained(name)(words, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        logits = transformers.AutoModelForTokenClassification.from_pretrained(name)(**inputs).logits[0]

    runner = predict.default_runner(model_sources.find_model(name).load())
    _, task = predict.choose_task(runner.model.heads, name, None)
    ((_, row, span),) = task.run_top(runner, [{"states": runner.word_vectors([words])[0]}], "tags")
    firsts = [inputs.word_to_tokens(word).start for word in range(len(words))]
    np.testing.assert_allclose(row["tags"][span][1:], logits[firsts], atol=1e-3)
    tags = [word["tag"] for word in glossax.load(name).predict([words])[0]]
    assert tags == ["B-PER", "I-PER", "O", "B-ORG", "O", "O", "B-LOC", "O"]


def test_a_hub_qa_model_gives_the_same_logits_and_finds_a_far_answer():
    name, (*_, shift, far) = "distilbert/distilbert-base-cased-distilled-squad", TASKS["qa"].read(awkward("13"))
    ids = transformers.AutoTokenizer.from_pretrained(name)(shift.question, shift.context).input_ids
    with torch.no_grad():
        expected = transformers.AutoModelForQuestionAnswering.from_pretrained(name)(torch.tensor([ids]))

    model = model_sources.find_model(name).load()
    ((_, (view,)),) = answering.views_of([shift], model.tokenizer, 384)
    assert view.segment["ids"].tolist() == ids
    batch = packing.stack_rows([packing.fill_row([view.segment], len(ids))], 1)
    logits = jax.device_get(answering.end_logits(model.config, model.params, batch))
    np.testing.assert_allclose(logits, torch.stack([expected.start_logits, expected.end_logits], -1), atol=1e-3)
    assert glossax.load(name).predict([(far.question, far.context)])[0]["end"] == 3730


@pytest.mark.parametrize("name", ["google-bert/bert-base-multilingual-cased", "FacebookAI/roberta-base"])
def test_a_pair_has_the_ids_and_types_that_transformers_gives(name):
    tokenizer, texts = model_sources.find_tokenizer(name), ["Who left?", "The ferry did."]
    expected = transformers.AutoTokenizer.from_pretrained(name)(*texts, return_token_type_ids=True)
    pair = tokenizer.pair(*(pieces.ids for pieces in tokenizer.encode_text(texts)))
    assert (pair["ids"].tolist(), pair["types"].tolist()) == (expected.input_ids, expected.token_type_ids)


@pytest.mark.parametrize("name", ["google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"])
def test_a_gold_span_goes_to_pieces_and_back(name):
    questions = TASKS["qa"].read(awkward("13"))
    for question, (context, views) in zip(
        questions, answering.views_of(questions, model_sources.find_tokenizer(name), 384), strict=True
    ):
        (answer,) = question.answers
        assert answering.cut_answer(question.context, context, *answering.covering_pieces(context, answer)) == answer
        assert (len(views) > 1) == (question.id == "far")


@pytest.mark.parametrize("parallel", [False, True])
def test_the_gold_alignment_of_lexnorm_spells_the_gold_text(parallel):
    posts = TASKS["normalize"].read(real_data("lexnorm/lexnorm2015/train_data.json"))
    tokenizer = model_sources.find_tokenizer("google-bert/bert-base-uncased")
    speller = Speller(tokenizer)
    pairs = [(a, b) for post in posts for a, b in zip(post.sources, post.targets, strict=True) if a != b]
    exceptions = []
    for (word, gold), pieces in zip(pairs, tokenizer.encode_text([word for word, _ in pairs]), strict=True):
        aligned = speller.align(pieces.ids.tolist(), gold, parallel)
        if is_copied(word) or speller.spell([id_ for ids in aligned for id_ in ids]) != gold:
            exceptions.append((word, gold))
    assert (len(pairs), exceptions) == (3942, [])
