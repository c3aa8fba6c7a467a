import json
import os
import shutil
import sys

import numpy as np
import pytest
from features.samples import write_voc

from superbag.core.errors import InputError
from superbag.features import recipe
from superbag.features.embeddings import Embedder, fingerprint
from superbag.features.text import bags_from_documents
from superbag.readers.folders.media import read_media_folder

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Folders of randomly initialised models, so that nothing is downloaded."""
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch").manual_seed(0)
    folder = tmp_path_factory.mktemp("models")
    transformers.Dinov2Model(transformers.Dinov2Config(**TINY)).save_pretrained(folder / "pictures")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "oil", "tea"]
    config = transformers.BertConfig(vocab_size=len(tokens), intermediate_size=8, **TINY)
    transformers.BertModel(config).save_pretrained(folder / "text")
    (folder / "text" / "vocab.txt").write_text("\n".join(tokens))
    return folder


def test_a_missing_extra_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"superbag\[deep\]"):
        bags_from_documents(["oil"], ["a"], None, embedding=tmp_path)


def test_padding_does_not_change_a_passages_embedding(models):
    embedder = Embedder(str(models / "text"))
    together = embedder.embed_passages(["oil " * 600, "tea", "oil"])
    np.testing.assert_allclose(together[1], embedder.embed_passages(["tea"])[0], atol=1e-5)
    assert not np.allclose(together[1], together[2])


def test_cached_embeddings_need_no_torch(models, tmp_path, monkeypatch):
    voc = write_voc(tmp_path, [["cat", "dog"], ["dog"]])
    data = read_media_folder(voc, embedding=models / "pictures")
    assert (data.bags.instances.shape, data.bags.instances.dtype, data.blocks) == ((3, 8), np.float32, None)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert read_media_folder(voc, recipe=data.recipe).digest == data.digest


def test_a_recipe_takes_a_moved_model_but_not_another(models, tmp_path):
    trained = bags_from_documents(["oil"], ["a"], None, embedding=models / "text")
    moved = shutil.copytree(models / "text", tmp_path / "moved")
    assert (
        bags_from_documents(["oil"], ["a"], None, recipe=trained.recipe, embedding=moved).digest
        == trained.digest
    )
    with pytest.raises(InputError, match="does not hold the embedding"):
        bags_from_documents(["oil"], ["a"], None, recipe=trained.recipe, embedding=models / "pictures")


def test_a_wrong_model_is_named(models, tmp_path):
    with pytest.raises(InputError, match="need a text encoder"):
        bags_from_documents(["oil"], ["a"], None, embedding=models / "pictures")
    with pytest.raises(InputError, match="need a DINOv2 model"):
        read_media_folder(write_voc(tmp_path, [["cat"]]), embedding=models / "text")
    with pytest.raises(InputError, match="cannot be loaded"):
        bags_from_documents(["oil"], ["a"], None, embedding=tmp_path)


def copy_of(folder, tmp_path, **files):
    """With these JSON files added or updated."""
    copy = shutil.copytree(folder, tmp_path / "encoder")
    for name, settings in files.items():
        path = copy / f"{name}.json"
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
    return copy


def test_a_folder_without_its_tokenizer_is_refused(models, tmp_path):
    (copy_of(models / "text", tmp_path) / "vocab.txt").unlink()
    with pytest.raises(InputError, match="tokenizer"):
        bags_from_documents(["oil"], ["a"], None, embedding=tmp_path / "encoder")


@pytest.mark.parametrize(
    "config", [{"num_hidden_layers": 2}, {"intermediate_size": 16}], ids=["missing", "misshapen"]
)
def test_weights_that_do_not_load_are_refused(models, tmp_path, config):
    with pytest.raises(InputError, match=r"do not fit|cannot be loaded"):
        bags_from_documents(["oil"], ["a"], None, embedding=copy_of(models / "text", tmp_path, config=config))


@pytest.mark.parametrize(
    "files",
    [{"tokenizer_config": {"model_max_length": 12}}, {"sentence_bert_config": {"max_seq_length": 12}}],
)
def test_passages_are_cut_at_the_encoders_own_limit(models, tmp_path, files):
    embedder = Embedder(str(copy_of(models / "text", tmp_path, **files)))
    shorter, at_limit, longer = embedder.embed_passages(["oil " * 9, "oil " * 10, "oil " * 10 + "tea"])
    np.testing.assert_allclose(longer, at_limit, atol=1e-6)
    assert not np.allclose(shorter, at_limit, atol=1e-4)


def test_and_at_its_number_of_positions(models, tmp_path, monkeypatch):
    from transformers import BertConfig, BertModel

    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    folder = copy_of(models / "text", tmp_path)
    BertModel(BertConfig(vocab_size=7, max_position_embeddings=16, **TINY)).save_pretrained(folder)
    assert np.isfinite(Embedder(str(folder)).embed_passages(["oil " * 99])).all()
    assert os.environ["DISABLE_SAFETENSORS_CONVERSION"]


def test_an_encoders_own_pixel_scaling_is_used_but_not_for_an_earlier_model(models, tmp_path):
    voc, halves = (
        write_voc(tmp_path / "voc", [["cat"], ["dog"]]),
        {"image_mean": [0.5] * 3, "image_std": [0.5] * 3},
    )
    plain = read_media_folder(voc, embedding=models / "pictures")
    own = read_media_folder(voc, embedding=copy_of(models / "pictures", tmp_path, preprocessor_config=halves))
    assert not np.allclose(own.bags.instances, plain.bags.instances, atol=1e-3)
    assert read_media_folder(voc, recipe=own.recipe | {"version": 1}).digest == plain.digest


def test_a_recipe_holds_no_path_and_asks_for_the_folder_on_another_computer(models, tmp_path, monkeypatch):
    trained = bags_from_documents(["oil"], ["a"], None, embedding=models / "text")
    assert str(models) not in str(trained.recipe)
    assert bags_from_documents(["oil"], ["a"], None, recipe=trained.recipe).digest == trained.digest
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="Give its folder with embedding="):
        bags_from_documents(["oil"], ["a"], None, recipe=trained.recipe)


def test_a_stored_recipe_hashes_its_encoder_once(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    trained, hashed = recipe.settle_recipe("documents", None, embedding=tmp_path), []

    def watched(name):
        hashed.append(name)
        return fingerprint(name)

    monkeypatch.setattr(recipe, "fingerprint", watched)
    assert recipe.settle_recipe("documents", trained.as_json()) == trained
    assert len(hashed) == 1
