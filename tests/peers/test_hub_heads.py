"""Fine-tuned hub models against transformers, and real tokenizers on spans and alignments."""

import jax
import numpy as np
import pytest
import torch
import transformers

import glossax
from glossax.tasks.normalize.normalization import is_copied
from glossax.tasks.normalize.piece_alignment import Speller
from glossax.tasks.qa import answering, network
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
    logits = jax.device_get(network.end_logits(model.config, model.params, batch)["ends"])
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


@pytest.mark.parametrize(("problem", "names"), [("multi_label_classification", "abcd"), ("regression", ["stars"])])
def test_heads_for_several_labels_and_for_a_score_load_and_export(problem, names, tmp_path, cli):
    tokenizer, text = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased"), "The ferry was late."
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(
        **sizes, initializer_range=0.3, problem_type=problem, id2label=dict(enumerate(names))
    )
    torch.manual_seed(0)
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path / "hub")
    tokenizer.save_pretrained(tmp_path / "hub")
    cli("export", f"--model={tmp_path / 'hub'}", f"--output={tmp_path / 'export'}")

    (found,) = glossax.load(tmp_path / "hub").predict([text])
    for folder in ("hub", "export"):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / folder)
        with torch.no_grad():
            logits = model(**tokenizer(text, return_tensors="pt")).logits[0].tolist()
        assert model.config.problem_type == problem
        if problem == "regression":
            assert found["label"] == pytest.approx(logits[0], abs=1e-4)
        else:
            assert found["label"] == [name for name, logit in zip(names, logits, strict=True) if logit > 0]
