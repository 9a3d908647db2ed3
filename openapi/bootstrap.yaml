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

    A task's `content.config` is a `ScheduledTask`. What session templates, log policies and agents
    mean is up to the runtime. An agent may only store them. Payloads hold secrets. They change only
    when the container is started again.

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
  - level: recommended
    cases: [bootstrap/llm, bootstrap/agents, bootstrap/scheduled_tasks]
    rule: |
      Do the same for the LLM, each persona and each scheduled task, under `llm`, `agents` and
      `scheduled_tasks` in `health`. Storing a payload in a `bootstrap` folder does not apply it.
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
    ScheduledTask:
      description: |
        The `config` of a task in the format `task/openclaw-cron@v1`. It means what it means to
        OpenClaw. The server passes each `kind` and `mode` in any letter case, and with spaces around.
      type: object
      required: [schedule, payload]
      example:
        name: daily-brief
        schedule: {kind: cron, expr: "0 9 * * *", tz: Asia/Shanghai}
        sessionTarget: isolated
        wakeMode: now
        payload: {kind: agentTurn, message: Summarise the news.}
        delivery: {mode: announce, channel: last, bestEffort: true}
      properties:
        name: {type: string, nullable: true}
        description: {type: string, nullable: true}
        enabled: {type: boolean, nullable: true, description: True unless it is given.}
        deleteAfterRun: {type: boolean, nullable: true, description: For the kind `at`.}
        agentId: {type: string, nullable: true}
        sessionKey: {type: string, nullable: true}
        sessionTarget: {type: string, nullable: true, description: "`isolated` or `main`."}
        wakeMode: {type: string, nullable: true, description: "`now` or `next-heartbeat`."}
        schedule: {$ref: "#/components/schemas/TaskSchedule"}
        payload: {$ref: "#/components/schemas/TaskPayload"}
        delivery:
          nullable: true
          allOf: [{$ref: "#/components/schemas/TaskDelivery"}]
    TaskSchedule:
      type: object
      required: [kind]
      properties:
        kind: {type: string, description: "`cron`, `every` or `at`."}
        expr:
          type: string
          nullable: true
          description: |
            As `croner` 10 reads it: five fields, or six with the second first, or seven with the year
            last. A time that summer time skips is not run, and one that it repeats is run once.
        tz: {type: string, nullable: true, description: The zone of `expr`. By default the runtime's.}
        staggerMs:
          type: number
          nullable: true
          description: |
            Each run of `expr` is late by a fixed share of this, taken from a hash of the job's id. By
            default it is 300000 if the minute is `0` and the hour has a `*`, and else 0.
        everyMs: {type: number, nullable: true}
        anchorMs:
          type: number
          nullable: true
          description: One run of `everyMs`, since 1970. By default the runs count from the job's creation.
        at:
          nullable: true
          description: ISO 8601, in UTC unless it has an offset, or milliseconds since 1970.
          oneOf: [{type: string}, {type: integer}]
    TaskPayload:
      type: object
      properties:
        kind: {type: string, nullable: true, description: "`agentTurn` has a `message`, and `systemEvent` a `text`."}
        message: {type: string, nullable: true}
        text: {type: string, nullable: true}
        model: {type: string, nullable: true}
        thinking: {type: string, nullable: true}
        timeoutSeconds: {type: number, nullable: true}
        deliver: {type: boolean, nullable: true, description: With `channel` and `to` it stands in for a missing `delivery`.}
        channel: {type: string, nullable: true}
        to:
          nullable: true
          oneOf: [{type: string}, {type: integer}]
    TaskDelivery:
      type: object
      properties:
        mode: {type: string, nullable: true, description: "`announce`, `webhook` or `none`."}
        channel:
          type: string
          nullable: true
          description: A channel's key, or `last` for the chat that an admitted sender used last.
        to:
          nullable: true
          description: A chat, or the webhook's address.
          oneOf: [{type: string}, {type: integer}]
        threadId:
          nullable: true
          description: A topic or thread in the chat `to`.
          oneOf: [{type: string}, {type: integer}]
        bestEffort: {type: boolean, nullable: true, description: A failed delivery does not fail the run.}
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
