import shutil
import sys

import numpy as np
import pytest
from features.samples import write_voc

from superbag.core.errors import InputError
from superbag.features.embeddings import Embedder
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
