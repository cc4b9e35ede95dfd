# size_gb is the download.
- id: HuggingFaceTB/SmolLM2-135M-Instruct
  name: SmolLM2 135M
  description: A toy, for checking that vLLM works here.
  size_gb: 0.3
  options: {gpu_memory_utilization: 0.4}
- id: HuggingFaceTB/SmolLM2-1.7B-Instruct
  name: SmolLM2 1.7B
  description: For an 8 GB GPU.
  size_gb: 3.4
- id: Qwen/Qwen3-4B-Instruct-2507
  name: Qwen3 4B
  description: A capable all-rounder for a 16 GB GPU.
  size_gb: 8.1
- id: Qwen/Qwen3-14B-AWQ
  name: Qwen3 14B, 4 bits
  description: Reasons before it answers. For a 16 GB GPU.
  size_gb: 10.0
- id: meta-llama/Llama-3.1-8B-Instruct
  name: Llama 3.1 8B
  description: For a 24 GB GPU. Gated, so it needs an accepted licence and HF_TOKEN.
  size_gb: 16.1
- id: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8
  name: Qwen3 30B-A3B, 8 bits
  description: A mixture of experts, for a 48 GB GPU.
  size_gb: 31.2
- id: meta-llama/Llama-3.3-70B-Instruct
  name: Llama 3.3 70B
  description: For four 80 GB GPUs. Gated, so it needs an accepted licence and HF_TOKEN.
  size_gb: 141.1
  options: {tensor_parallel_size: 4}
