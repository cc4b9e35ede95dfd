- id: HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/smollm2-360m-instruct-q8_0.gguf
  name: SmolLM2 360M (Q8_0)
  description: Runs anywhere. It holds a voice, but not many facts.
  size_gb: 0.4
- id: HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF/smollm2-1.7b-instruct-q4_k_m.gguf
  name: SmolLM2 1.7B (Q4_K_M)
  description: Much better answers, and quick on two cores.
  size_gb: 1.1
- id: bartowski/Llama-3.2-3B-Instruct-GGUF/Llama-3.2-3B-Instruct-Q4_K_M.gguf
  name: Llama 3.2 3B (Q4_K_M)
  description: An all-rounder for a laptop.
  size_gb: 2.0
- id: Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf
  name: Qwen3 4B (Q4_K_M)
  description: Reasons before it answers.
  size_gb: 2.5
- id: Qwen/Qwen3-14B-GGUF/Qwen3-14B-Q4_K_M.gguf
  name: Qwen3 14B (Q4_K_M)
  description: For a 16 GB GPU, or 32 GB of memory.
  size_gb: 9.0
