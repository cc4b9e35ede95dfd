api: 1
name: ExLlamaV2
description: EXL2, GPTQ and FP16 models on NVIDIA GPUs, with both personas in one job.
# ExLlamaV2 imports the last two without declaring them. It was written for tokenizers before 1.0.
requires: [exllamav2==0.3.2, "tokenizers>=0.21,<1", setuptools]
gpu: true
hub: true
files: ["*/*.safetensors"]
claims: ["*exl2*", "*gptq*", "*/output*.safetensors", "*/quantize_config.json"]
options:
  revision:
    label: Bit rate (branch)
    help: The repository's branch, such as 4.0bpw or 6_5. EXL2 repositories have one for each bit rate.
  context_length:
    label: Context length
    type: integer
    min: 32
    help: "Empty: the model's own, up to 8,192."
  cache_tokens:
    label: Cache size
    type: integer
    min: 256
    help: "Tokens for all branches of all replies together. Empty: twice the context length."
  cache_type:
    label: Cache precision
    choices: [fp16, q8, q6, q4]
    default: fp16
    help: A q4 cache takes a little over a quarter of the memory.
  gpus:
    label: GPUs
    help: "The GPUs to fill, in order, by their nvidia-smi numbers, such as 1,0. Empty: all."
  reserve_mb:
    label: Memory left free (MB)
    type: integer
    min: 0
    default: 256
    help: On each GPU, for the desktop and other programs.
  prefill_tokens:
    label: Prompt tokens per step
    type: integer
    min: 256
    default: 1024
    help: Fewer take less memory, and hold up other replies for less time.
  attention:
    label: Attention
    choices: [auto, flash, torch]
    default: auto
    help: Auto is flash-attn where it works, and otherwise torch, which is slower.
