openapi: 3.0.3
info:
  title: Skills API
  version: v1
  description: |
    A tenant manages its skills here, with no key to the bucket. `clawmanager-hermes skills serve`
    serves it. The bearer key alone decides the tenant. Agents get a change at their next sync.

    Any route answers 401 for a key that is unknown, revoked or of the other kind, and 503 while
    the bucket fails or another writer holds the tenant. A request that got 503 may be repeated.
servers:
  - url: http://127.0.0.1:8080
security:
  - tenantKey: []
paths:
  /v1/skills:
    get:
      operationId: listSkills
      summary: The tenant's skills, by name.
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SkillList"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/skills/{name}:
    get:
      operationId: getSkill
      summary: One skill, with its `SKILL.md`. Answers 404 if there is none.
      parameters: &name
        - name: name
          in: path
          required: true
          description: The skill's folder. `GET` and `DELETE` also take any other name that is listed.
          schema: {$ref: "#/components/schemas/Name"}
      responses:
        "200":
          description: The skill.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SkillDetails"}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: putSkill
      summary: Add or update a skill, and mark it `user_modified`.
      description: |
        The body is a `SKILL.md`, which replaces that file alone, or a zip or tarball of one skill,
        which replaces all of its files. Its content tells which, and `Content-Type` is ignored.

        Answers 413 past 16 MiB of body, 32 MiB unpacked or 1,000 files. Answers 422 if it is no
        skill with a name and a description, or if the trust scan blocks it. Answers 409 if the
        name is that of a folder of other skills. Then nothing was changed.
      parameters: *name
      requestBody:
        required: true
        content:
          text/markdown:
            schema: {type: string, format: binary}
          application/zip:
            schema: {type: string, format: binary}
      responses:
        "200":
          description: It is stored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StoredSkill"}
          links:
            get: {operationId: getSkill, parameters: {name: "$response.body#/name"}}
            delete: {operationId: deleteSkill, parameters: {name: "$response.body#/name"}}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteSkill
      summary: Delete a skill. A built-in one stays deleted. Answers 404 if there is none.
      parameters: *name
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Refused"}
  /v1/tenants:
    post:
      operationId: createTenant
      summary: Give a new tenant the built-in skills, a `SOUL.md` and a key.
      description: Answers 409 if the id is taken. If the key was lost, use `issueKey`.
      security: &administrator
        - administratorKey: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewTenant"}
      responses:
        "201": &newKey
          description: The key, which is never shown again.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/NewKey"}
          links:
            list: {operationId: listKeys, parameters: {tenant: "$response.body#/tenant"}}
            issue: {operationId: issueKey, parameters: {tenant: "$response.body#/tenant"}}
            revoke:
              operationId: revokeKey
              parameters: {tenant: "$response.body#/tenant", id: "$response.body#/id"}
        default: {$ref: "#/components/responses/Refused"}
  /v1/tenants/{tenant}/keys:
    get:
      operationId: listKeys
      summary: The tenant's keys. Answers 404 if there is no such tenant.
      parameters:
        - &tenant {name: tenant, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
      security: *administrator
      responses:
        "200":
          description: The oldest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/KeyList"}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: issueKey
      summary: Give a tenant one more key. Answers 404 if there is no such tenant.
      parameters: [*tenant]
      security: *administrator
      responses:
        "201": *newKey
        default: {$ref: "#/components/responses/Refused"}
  /v1/tenants/{tenant}/keys/{id}:
    delete:
      operationId: revokeKey
      summary: Revoke a key, at once and on every copy of the service.
      parameters:
        - *tenant
        - {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/KeyId"}}
      security: *administrator
      responses:
        "204": {description: It opens nothing any more.}
        default: {$ref: "#/components/responses/Refused"}
components:
  securitySchemes:
    tenantKey: {type: http, scheme: bearer, description: "It starts with `hk_`."}
    administratorKey: {type: http, scheme: bearer, description: "`CLAWMANAGER_SKILLS_ADMIN_KEY`."}
  responses:
    Refused:
      description: The reason is in `error`.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Refusal"}
  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"}
    KeyId:
      type: string
      pattern: "^[0-9a-f]{16}$"
      description: The start of the key's SHA-256.
    Refusal:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Skill:
      type: object
      required: [name, description, version, source, user_modified]
      properties:
        name: {type: string}
        description: {type: string}
        version: {type: string}
        source:
          type: string
          description: "`builtin`, `user`, or whatever else the tenant's manifest says."
        user_modified: {type: boolean}
    SkillList:
      type: object
      required: [tenant, skills]
      properties:
        tenant: {type: string}
        skills: {type: array, items: {$ref: "#/components/schemas/Skill"}}
    SkillDetails:
      type: object
      required: [name, description, version, source, user_modified, content, files]
      properties:
        name: {type: string}
        description: {type: string}
        version: {type: string}
        source: {type: string}
        user_modified: {type: boolean}
        content: {type: string, description: Its `SKILL.md`.}
        files: {type: array, items: {type: string}}
    StoredSkill:
      type: object
      required: [name, description, version, source, user_modified, warnings]
      properties:
        name: {type: string}
        description: {type: string}
        version: {type: string}
        source: {type: string}
        user_modified: {type: boolean}
        warnings:
          type: array
          items: {type: string}
          description: What the scan found, and the files that were left out.
    NewTenant:
      type: object
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/Name"}
    Key:
      type: object
      required: [id, created_at]
      properties:
        id: {$ref: "#/components/schemas/KeyId"}
        created_at: {type: string, format: date-time}
    NewKey:
      type: object
      required: [id, created_at, tenant, api_key]
      properties:
        id: {$ref: "#/components/schemas/KeyId"}
        created_at: {type: string, format: date-time}
        tenant: {type: string}
        api_key: {type: string, format: password}
    KeyList:
      type: object
      required: [keys]
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
