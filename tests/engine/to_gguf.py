"""Download a small model and write it as a Q8_0 GGUF, without torch.

Usage: python to_gguf.py FILE [LAYERS]

FILE's name begins with a key of MODELS. With LAYERS, only that many of the last layers are kept.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

Q8 = gguf.GGMLQuantizationType.Q8_0


class Source(NamedTuple):
    repo: str
    folder: str
    """Where the download is kept, beside the GGUF file."""
    architecture: str
    pre_tokenizer: str


MODELS = {
    "smollm2": Source("HuggingFaceTB/SmolLM2-135M-Instruct", "hf", "llama", "smollm"),
    "granite": Source("ibm-granite/granite-4.0-350m", "granite-hf", "granite", "dbrx"),
}


def convert(file, layers=None):
    source = MODELS[file.name.partition("-")[0]]

    def download(name):
        path = hf_hub_download(source.repo, name, local_dir=file.parent / source.folder)
        return Path(path).read_bytes()

    config = json.loads(download("config.json"))
    skipped = config["num_hidden_layers"] - layers if layers else 0
    config["num_hidden_layers"] -= skipped
    unfinished = file.with_suffix(".unfinished")
    writer = gguf.GGUFWriter(unfinished, source.architecture)
    writer.add_name(source.repo.partition("/")[2])
    add_shape(writer, config)
    add_vocabulary(writer, config, json.loads(download("tokenizer.json")), source.pre_tokenizer)
    if source.architecture == "granite":
        add_granite_scales(writer, config)
        writer.add_chat_template(download("chat_template.jinja").decode())
    else:
        writer.add_chat_template(json.loads(download("tokenizer_config.json"))["chat_template"])
    add_weights(writer, config, download("model.safetensors"), skipped)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(file)


def add_shape(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(
        config.get("shared_intermediate_size", config["intermediate_size"])
    )
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_granite_scales(writer, config):
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_vocabulary(writer, config, tokenizer, pre_tokenizer):
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    kinds = gguf.TokenType
    # An added token that is not special, such as <tool_call>, has to show in the model's output.
    types = {
        token["content"]: kinds.CONTROL if token["special"] else kinds.USER_DEFINED
        for token in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, kinds.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, safetensors, skipped):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in as_in_llama(tensors(safetensors)):
        if name.startswith("model.layers."):
            number, part = name.removeprefix("model.layers.").split(".", 1)
            if int(number) < skipped:
                continue
            name = f"model.layers.{int(number) - skipped}.{part}"
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp wants the two halves of each rotary head interleaved.
            halves = tensor.reshape(heads, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 2:
            writer.add_tensor(renamed, gguf.quants.quantize(tensor, Q8), raw_dtype=Q8)
        else:
            writer.add_tensor(renamed, tensor)


def as_in_llama(named_tensors):
    """The tensors under Llama's names. Granite keeps the gate and the up projection in one."""
    for name, tensor in named_tensors:
        if "shared_mlp.input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(tensor, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


def tensors(safetensors):
    """Each tensor as float32. numpy has no bfloat16, which is a float32's upper half."""
    start = 8 + int.from_bytes(safetensors[:8], "little")
    index = json.loads(safetensors[8:start])
    index.pop("__metadata__", None)
    for name, entry in index.items():
        assert entry["dtype"] == "BF16", entry["dtype"]
        low, high = entry["data_offsets"]
        upper = np.frombuffer(safetensors[start + low : start + high], "<u2")
        yield name, (upper.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


if __name__ == "__main__":
    convert(Path(sys.argv[1]), *map(int, sys.argv[2:]))
