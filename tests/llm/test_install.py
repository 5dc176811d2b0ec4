import asyncio
import threading
import traceback
from types import SimpleNamespace

import pytest

from deskmate.llm.errors import ModelError, SourceUnavailableError
from deskmate.llm.setup.library import LibraryModel
from deskmate.llm.setup.progress import Progress
from deskmate.llm.setup.sources import describe_use, find_source, install_source
from deskmate.llm.setup.suggestions import recommend_model
from tests.support.fake_hub import make_gguf_model, make_safetensors_model
from tests.support.fake_ollama import Reply, make_error_reply
from tests.support.waiting import wait_until


@pytest.fixture
def progress_reports():
    return []


@pytest.fixture
def install_model(ollama, progress_reports, hub):
    async def install_model(text):
        return await install_source(ollama, await find_source(str(text)), progress_reports.append)

    return install_model


@pytest.mark.parametrize(
    ("text", "source"),
    [
        (" qwen3.5:4b ", LibraryModel("qwen3.5:4b", 3_400_000_000)),
        ("ollama run llama3", LibraryModel("llama3")),
        ("https://ollama.com/library/llama3:8b", LibraryModel("llama3:8b")),
        ("someone/community:7b", LibraryModel("someone/community:7b")),
        ("maker/quants", LibraryModel("hf.co/maker/quants:latest", 4, "Hugging Face")),
        ("hf.co/maker/quants:Q8_0", LibraryModel("hf.co/maker/quants:Q8_0", 8, "Hugging Face")),
        (
            "https://huggingface.co/maker/quants/tree/main",
            LibraryModel("hf.co/maker/quants:latest", 4, "Hugging Face"),
        ),
    ],
)
async def test_source_name_formats(hub, text, source):
    hub.repositories["maker/quants"] = {"m-Q8_0.gguf": b"8" * 8, "m-Q4_K_M.gguf": b"4" * 4}
    assert await find_source(text) == source
    assert hub.downloads == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a library tag"),
        ("two message", "not a library tag"),
        ("big:120b-cloud", "cloud"),
        ("hf.co/maker/unknown", "no public repository"),
        ("maker/pictures", "neither GGUF"),
        ("hf.co/maker/pictures/blob/main/m.gguf", "no model file m.gguf"),
        ("unknown:tag", "has no model unknown:tag"),
        ("absent.gguf", "does not exist"),
        ("page.gguf", "not a GGUF file"),
        ("m-00001-of-00002.gguf", "split model"),
        (".", "several GGUF files"),
        ("./empty", "holds no model"),
    ],
)
async def test_invalid_source_reports_the_reason(
    install_model, hub, project_root, monkeypatch, text, message
):
    hub.repositories["maker/pictures"] = {"cat.png": b"cat"}
    monkeypatch.chdir(project_root)
    (project_root / "empty").mkdir()
    (project_root / "page.gguf").write_text("<html>")
    (project_root / "m-00001-of-00002.gguf").write_bytes(make_gguf_model())
    with pytest.raises(ModelError, match=message):
        await install_model(text)


async def test_a_pull_can_be_cancelled_and_resumed(install_model, fake_ollama, progress_reports):
    fake_ollama.library["new"], fake_ollama.hold_pulls = 1000, True
    pull = asyncio.create_task(install_model("new"))
    await wait_until(lambda: Progress("Downloading", 500, 1000) in progress_reports)
    pull.cancel()
    await wait_until(lambda: fake_ollama.disconnects == 1)
    fake_ollama.hold_pulls = False
    progress_reports.clear()
    assert describe_use(await install_model("new")) == "new is ready, and calls tools itself."
    assert [step.completed for step in progress_reports if step.total] == [500, 1000]


async def test_progress_is_summed_over_layers_and_needs_success(install_model, fake_ollama, progress_reports):
    layers = '{"digest": "a", "total": 90, "completed": 90}', '{"digest": "b", "total": 10}'
    fake_ollama.overrides["/api/pull"] = Reply(raw=layers)
    with pytest.raises(ModelError, match="broke off"):
        await install_model("new")
    assert progress_reports[-1] == Progress("Downloading", 90, 100)


async def test_size_query_cancels_the_pull(ollama, fake_ollama):
    fake_ollama.library["new"], fake_ollama.hold_pulls = 1000, True
    assert await LibraryModel("new").fetch_download_size(ollama) == 1000
    await wait_until(lambda: fake_ollama.disconnects == 1)


@pytest.mark.parametrize("text", ["new", "maker/model", "model.gguf"])
async def test_disk_space_is_checked_first(install_model, fake_ollama, hub, project_root, monkeypatch, text):
    fake_ollama.library["new"], fake_ollama.hold_pulls = 10**9, True
    hub.repositories["maker/model"] = make_safetensors_model()
    monkeypatch.chdir(project_root)
    (project_root / "model.gguf").write_bytes(make_gguf_model())
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=2_000_000))
    with pytest.raises(ModelError, match="2 MB free"):
        await install_model(text)
    assert (hub.downloads, fake_ollama.blobs) == ([], {})


async def test_a_repository_is_downloaded_imported_and_deleted(install_model, hub, fake_ollama, home):
    needed = make_safetensors_model()
    extra = ["README.md", "consolidated.safetensors", "onnx/config.json", "../outside.json"]
    hub.repositories["maker/Model"] = needed | dict.fromkeys(extra, b"x")
    model = await install_model("maker/Model")
    assert describe_use(model).startswith("maker/Model is ready. It cannot call tools")
    assert {
        name: fake_ollama.blobs[digest] for name, digest in fake_ollama.created[1]["files"].items()
    } == needed
    assert {path for path, _ in hub.downloads} == set(needed)
    assert set(fake_ollama.models) == {"test", "tiny", "maker/Model"}
    assert list((home / "downloads").iterdir()) == []


async def test_a_broken_download_resumes(install_model, hub):
    hub.repositories["maker/model"] = make_safetensors_model()
    hub.tamper = lambda data: data[: 2**21 + 5] if len(data) > 2**21 else b""
    with pytest.raises(SourceUnavailableError, match="resumes"):
        await install_model("maker/model")
    hub.tamper = lambda data: data
    await install_model("maker/model")
    assert hub.downloads[-1] == ("model.safetensors", 2**21)


async def test_a_damaged_download_is_never_imported(install_model, hub, fake_ollama):
    hub.repositories["maker/model"] = make_safetensors_model()
    hub.tamper = lambda data: data[::-1]
    with pytest.raises(ModelError, match="damaged"):
        await install_model("maker/model")
    assert "maker/model" not in fake_ollama.models
    hub.tamper = lambda data: data
    assert (await install_model("maker/model")).name == "maker/model"


@pytest.mark.parametrize("form", ["gguf", "safetensors"])
@pytest.mark.parametrize(
    ("own_template", "stop", "has_tools"),
    [
        ("<|im_start|>", "<|im_end|>", False),
        ("<|im_start|> <tool_call>", "<|im_end|>", True),
        ("<|start_header_id|>", "<|eot_id|>", False),
        ("[INST]", None, False),
    ],
)
async def test_an_import_gets_a_template_of_its_family(
    install_model, fake_ollama, tmp_path, form, own_template, stop, has_tools
):
    path = tmp_path / "My Model (v2)"
    path.mkdir()
    files = (
        {"My Model (v2).gguf": make_gguf_model(own_template)}
        if form == "gguf"
        else make_safetensors_model(own_template)
    )
    for name, data in files.items():
        (path / name).write_bytes(data)
    model = await install_model(path)
    assert (model.name, "tools" in model.capabilities) == ("my-model-v2", has_tools)
    assert fake_ollama.created[-1].get("parameters", {}).get("stop", [None])[0] == stop
    assert {file.name: file.read_bytes() for file in path.iterdir()} == files


async def test_an_import_never_replaces_another_model(install_model, tmp_path):
    (tmp_path / "test.gguf").write_bytes(make_gguf_model())
    first, second = await install_model(tmp_path / "test.gguf"), await install_model(tmp_path / "test.gguf")
    assert first.name == second.name != "test"


@pytest.mark.parametrize(
    ("gigabytes", "name"),
    [
        (3.7, "granite3.3:2b"),
        (7.5, "qwen3.5:4b"),
        (15.3, "qwen3.5:9b"),
        (125, "qwen3.8:27b"),
    ],
)
def test_the_recommendation_follows_the_memory(gigabytes, name):
    assert recommend_model(gigabytes * 2**30).name == name


SHARDS = {f"m-Q8_0-0000{index}-of-00003.gguf": make_gguf_model() + bytes([index]) for index in (1, 2, 3)}


def get_imported_files(fake_ollama):
    return {name: fake_ollama.blobs[digest] for name, digest in fake_ollama.created[0]["files"].items()}


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("https://huggingface.co/maker/quants/blob/main/m%20Q8_0.gguf", b"main"),
        ("hf.co/maker/quants/resolve/main/m%20Q8_0.gguf", b"main"),
        ("https://huggingface.co/maker/quants/resolve/v2/m%20Q8_0.gguf?download=true", b"v2"),
        ("https://huggingface.co/maker/quants?show_file_info=m+Q8_0.gguf", b"main"),
    ],
)
async def test_link_to_one_gguf_file_imports_that_file(install_model, hub, fake_ollama, link, expected):
    hub.repositories["maker/quants"] = {"m-Q4_K_M.gguf": b"4", "README.md": b"", "m Q8_0.gguf": b"main"}
    hub.repositories["maker/quants@v2"] = {"m Q8_0.gguf": b"v2"}
    assert (await install_model(link)).name == "maker/m-q8_0"
    assert get_imported_files(fake_ollama) == {"m Q8_0.gguf": expected}


async def test_quantization_matches_a_whole_suffix(hub):
    hub.repositories["maker/quants"] = {"m-BF16.gguf": b"b", "m-F16.gguf": b"ff"}
    assert (await find_source("maker/quants:f16")).download_size == 2
    with pytest.raises(SourceUnavailableError, match=r"no quantization Q8_0\. It has: m-BF16, m-F16"):
        await find_source("maker/quants:Q8_0")


@pytest.mark.parametrize("version", ["0.24.0", "0.30.0", "0.40.0"])
@pytest.mark.parametrize(
    "text", ["maker/split", "maker/split:Q8_0", "hf.co/maker/split/tree/main/Q8_0", ".", list(SHARDS)[1]]
)
async def test_split_gguf_needs_ollama_0_30(
    install_model, hub, fake_ollama, project_root, monkeypatch, text, version
):
    fake_ollama.version = version
    hub.repositories["maker/split"] = {f"Q8_0/{name}": data for name, data in SHARDS.items()}
    monkeypatch.chdir(project_root)
    for name, data in SHARDS.items():
        (project_root / name).write_bytes(data)
    if version == "0.24.0":
        with pytest.raises(SourceUnavailableError, match="split GGUF"):
            await install_model(text)
        assert (hub.downloads, fake_ollama.blobs) == ([], {})
    else:
        assert (await install_model(text)).name.endswith("m-q8_0")
        assert get_imported_files(fake_ollama) == SHARDS


@pytest.mark.parametrize("version", ["0.34.1", "0.40.0", "1.0.0", "0.0.0", ""])
@pytest.mark.parametrize("is_local", [True, False])
async def test_safetensors_are_rejected_before_any_transfer(
    install_model, hub, fake_ollama, project_root, version, is_local
):
    fake_ollama.version = version
    hub.repositories["maker/model"] = make_safetensors_model()
    for name, data in make_safetensors_model().items():
        (project_root / name).write_bytes(data)
    with pytest.raises(SourceUnavailableError, match="cannot convert"):
        await install_model(project_root if is_local else "maker/model")
    assert (hub.downloads, fake_ollama.blobs) == ([], {})


async def test_unsupported_architecture_is_found_before_the_weights(install_model, hub, fake_ollama):
    hub.repositories["maker/model"] = make_safetensors_model()
    fake_ollama.overrides["/api/create"] = make_error_reply(
        500, 'unsupported architecture "GraniteForCausalLM"'
    )
    with pytest.raises(SourceUnavailableError, match="cannot convert the architecture"):
        await install_model("maker/model")
    assert hub.downloads == [("config.json", 0)]


@pytest.mark.parametrize(("own_template", "expected"), [("<|im_start|>", 1), ("<|im_start|><tool_call>", 2)])
async def test_new_server_gets_a_template_only_to_add_tools(
    install_model, fake_ollama, project_root, own_template, expected
):
    fake_ollama.version = "0.40.0"
    (project_root / "m.gguf").write_bytes(make_gguf_model(own_template))
    await install_model(project_root / "m.gguf")
    assert len(fake_ollama.created) == expected


@pytest.mark.parametrize("body", ["", "The model requires a newer version of Ollama."])
async def test_412_names_the_cause_and_another_model(install_model, fake_ollama, body):
    fake_ollama.overrides["/api/pull"] = Reply(raw=[f'{{"error": "pull model manifest: 412: {body}"}}'])
    with pytest.raises(SourceUnavailableError, match=r"new needs a newer Ollama.*granite3.3:2b"):
        await install_model("new")


async def test_token_is_stripped_and_telemetry_is_off(install_model, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", " hf_secret\r\n")
    hub.repositories["maker/model"] = make_safetensors_model()
    await install_model("maker/model")
    assert {headers["Authorization"] for headers in hub.request_headers} == {"Bearer hf_secret"}
    assert {headers["User-Agent"].count(";") for headers in hub.request_headers} == {2}


@pytest.mark.parametrize("separator", ["\r", "\n", " ", "\x01", "é"])
async def test_invalid_token_is_never_printed(install_model, hub, monkeypatch, separator):
    monkeypatch.setenv("HF_TOKEN", f"hf_secret{separator}rest")
    with pytest.raises(ModelError, match="HF_TOKEN contains") as raised:
        await install_model("maker/model")
    assert "hf_secret" not in "".join(traceback.format_exception(raised.value))
    assert hub.request_headers == []


async def test_cancelled_hub_download_stops_writing(install_model, hub, home):
    hub.repositories["maker/model"] = make_safetensors_model()
    released = threading.Event()
    hub.tamper = lambda data: released.wait(30) and data
    task = asyncio.create_task(install_model("maker/model"))
    await wait_until(lambda: ("model.safetensors", 0) in hub.downloads)
    task.cancel()
    await asyncio.wait([task])
    released.set()
    await asyncio.get_running_loop().shutdown_default_executor()
    assert (home / "downloads/maker--model/model.safetensors").stat().st_size == 0
