"""Download SmolLM2-135M-Instruct and write it as a Q8_0 GGUF, without torch.

Usage: python to_gguf.py FILE [LAYERS]

With LAYERS, only that many of the last layers are kept.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
Q8 = gguf.GGMLQuantizationType.Q8_0


def convert(file, layers=None):
    folder = file.parent
    *texts, weights = (Path(hf_hub_download(REPO, name, local_dir=folder / "hf")) for name in FILES)
    config, tokenizer, tokenizer_config = (json.loads(path.read_bytes()) for path in texts)
    skipped = config["num_hidden_layers"] - layers if layers else 0
    config["num_hidden_layers"] -= skipped
    unfinished = file.with_suffix(".unfinished")
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_shape(writer, config)
    add_vocabulary(writer, config, tokenizer)
    writer.add_chat_template(tokenizer_config["chat_template"])
    add_weights(writer, config, weights.read_bytes(), skipped)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(file)


def add_shape(writer, config):
    writer.add_name("SmolLM2-135M-Instruct")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_vocabulary(writer, config, tokenizer):
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, safetensors, skipped):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors(safetensors):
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
