# size_gb is the download, roughly. `revision` is the branch that holds the bit rate.
- id: turboderp/Llama-3.2-3B-Instruct-exl2
  name: Llama 3.2 3B, EXL2 4.0 bpw
  description: For a 6 GB GPU.
  size_gb: 2.5
  options: {revision: 4.0bpw}
- id: turboderp/Llama-3.1-8B-Instruct-exl2
  name: Llama 3.1 8B, EXL2 4.0 bpw
  description: For an 8 GB GPU. With 12 GB, choose the branch 6.0bpw.
  size_gb: 5
  options: {revision: 4.0bpw, cache_type: q6}
- id: turboderp/Mistral-Nemo-Instruct-12B-exl2
  name: Mistral Nemo 12B, EXL2 4.0 bpw
  description: Good at staying in character. For a 12 GB GPU.
  size_gb: 7.3
  options: {revision: 4.0bpw, cache_type: q8}
- id: Qwen/Qwen2.5-14B-Instruct-GPTQ-Int4
  name: Qwen2.5 14B, GPTQ 4 bit
  description: For a 16 GB GPU.
  size_gb: 10
  options: {cache_type: q8}
- id: Qwen/Qwen2.5-32B-Instruct-GPTQ-Int4
  name: Qwen2.5 32B, GPTQ 4 bit
  description: For 24 GB, on one GPU or several.
  size_gb: 19.3
  options: {cache_type: q8}
