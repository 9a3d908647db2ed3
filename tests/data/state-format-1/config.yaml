model:
  default: "auto"
  provider: "clawmanager"
  context_length: 128000
providers:
  clawmanager:
    name: "ClawManager"
    base_url: "http://127.0.0.1:9001/llm"
    key_env: "AUXILIARY_CLAWMANAGER_API_KEY"
    api_mode: "chat_completions"
    models:
      auto: {}
      "GPT 4.1": {}
