# The image beside the mock: `docker compose up --build`.
# The live page is at http://localhost:9001, and the desktop at https://localhost:3001.
services:
  clawmanager:
    build: {context: ., target: mock}
    command: [serve, --host, 0.0.0.0, --instance, "123:agt_boot_example"]
    ports: ["127.0.0.1:9001:9001"]

  hermes:
    build: {context: ., target: pro}
    depends_on: [clawmanager]
    shm_size: 1gb
    environment:
      CLAWMANAGER_AGENT_ENABLED: "true"
      CLAWMANAGER_AGENT_BASE_URL: http://clawmanager:9001
      CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN: agt_boot_example
      CLAWMANAGER_AGENT_INSTANCE_ID: "123"
      CLAWMANAGER_AGENT_PERSISTENT_DIR: /config/.hermes
    ports: ["127.0.0.1:3001:3001"]
    volumes: ["config:/config"]

volumes:
  config:
