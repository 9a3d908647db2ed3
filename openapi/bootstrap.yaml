openapi: 3.0.3
info:
  title: ClawManager bootstrap payloads
  version: v1
  description: |
    The JSON that ClawManager puts in a container's environment when resources were chosen at
    creation. Each payload is in `CLAWMANAGER_<PREFIX>_<NAME>_JSON`; use the first that is not
    empty of the prefixes `HERMES`, `RUNTIME` and `OPENCLAW`. One set is at most 64 KiB.

    | Name | Schema |
    | --- | --- |
    | `BOOTSTRAP_MANIFEST` | `Manifest` |
    | `CHANNELS` | An object of `Channel` by resource key |
    | `SKILLS`, `SESSION_TEMPLATES`, `LOG_POLICIES`, `AGENTS`, `SCHEDULED_TASKS` | `ResourceList` |

    What session templates, log policies, agents and tasks mean is up to the runtime. An agent may
    only store them. Payloads hold secrets. They change only when the container is started
    again.

    The LLM gateway is in `CLAWMANAGER_LLM_BASE_URL` and `_API_KEY`, and `CLAWMANAGER_LLM_MODEL` is
    a JSON list of its models. These JSON objects describe each model, by its name:

    | `CLAWMANAGER_LLM_` + | Value | Since |
    | --- | --- | --- |
    | `REASONING` | Whether it may reason | August |
    | `REASONING_CONTROL` | How the gateway switches that, such as `deepseek-thinking`, or empty | August |
    | `CONTEXT_WINDOWS` | Its window in tokens, or 0 if that is unknown | November |
    | `VISION` | Whether it takes images | November |
x-rules:
  - level: required
    cases: [bootstrap/config-skill]
    rule: |
      Write each item of `SKILLS` to `<skills root>/<key>/`, with its `content` in a file such as
      `skill.json`, and list it in the inventory under its `key`. Write a `SKILL.md` too, or since
      July it cannot be uploaded. Its `source` is anything but `injected_by_clawmanager`.
  - level: required
    cases: [bootstrap/channels]
    rule: |
      Write each channel into the runtime's config in the home, or say `unsupported` of it in the
      state report's `health`, as in `channels: {telegram: unsupported}`.
  - level: required
    cases: [bootstrap/invalid-json]
    rule: |
      If a payload is not JSON, keep running, and report `health.bootstrap_config: error`.
paths: {}
components:
  schemas:
    Manifest:
      description: Names what was injected. It holds no hash of the content.
      type: object
      example:
        schemaVersion: 1
        mode: manual
        resources: [{id: 5, type: skill, key: support-bot, name: Support Bot, version: 1}]
        payloads: [{env: CLAWMANAGER_HERMES_SKILLS_JSON, count: 1}]
      properties:
        schemaVersion: {type: integer}
        mode: {type: string, enum: [manual, bundle]}
        bundle:
          type: object
          additionalProperties: true
          description: "`id`, `name` and `version`, in mode `bundle`."
        resources:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/ManifestResource"}
        payloads:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/ManifestPayload"}
    ManifestResource:
      type: object
      required: [type, key]
      properties:
        id: {type: integer}
        type:
          type: string
          enum: [channel, skill, session_template, log_policy, agent, scheduled_task]
        key: {type: string}
        name: {type: string}
        version: {type: integer}
    ManifestPayload:
      type: object
      required: [env]
      properties:
        env: {type: string}
        count: {type: integer}
    ResourceList:
      type: object
      properties:
        schemaVersion: {type: integer}
        items:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/Resource"}
    Resource:
      description: One skill, session template, log policy, agent or scheduled task.
      type: object
      required: [key, content]
      example:
        id: 5
        type: skill
        key: support-bot
        name: Support Bot
        version: 1
        content: {schemaVersion: 1, kind: skill, format: skill/custom@v1, config: {prompt: help}}
      properties:
        id:
          type: integer
          description: Not a library skill's number. Never send it as a `skill_id`.
        type: {type: string}
        key: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$"}
        name: {type: string}
        version: {type: integer}
        tags: {type: array, nullable: true, items: {type: string}}
        content: {$ref: "#/components/schemas/ResourceContent"}
    ResourceContent:
      type: object
      properties:
        schemaVersion: {type: integer}
        kind: {type: string}
        format: {type: string, example: task/default@v1}
        dependsOn:
          type: array
          nullable: true
          items:
            {type: object, additionalProperties: true, description: "`type`, `key` and `required`."}
        config:
          description: Any JSON. The server gives it no schema.
    Channel:
      description: |
        One chat channel. The server rebuilds four keys from fixed fields, with `enabled` forced to
        true, and passes any other key through untouched. Credentials can be empty strings.

        - `telegram`: `botToken`, `dmPolicy`, `allowFrom`
        - `slack`: `botToken`, `appToken`, `groupPolicy`, `channels`, `capabilities`
        - `feishu`: `accounts.main.appId`, `accounts.main.appSecret`
        - `dingtalk-connector`: `clientId`, `clientSecret`, `allowFrom`
      type: object
      additionalProperties: true
      example: {enabled: true, botToken: "123456:example", dmPolicy: open, allowFrom: ["*"]}
      properties:
        enabled: {type: boolean}
        dmPolicy: {type: string, enum: [open, allowlist, pairing, disabled]}
        groupPolicy: {type: string, enum: [open, allowlist, disabled]}
        allowFrom:
          type: array
          nullable: true
          description: Sender ids, or `*` for everyone.
          items:
            oneOf: [{type: string}, {type: integer}]
        requireMention: {type: boolean}
