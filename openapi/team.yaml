openapi: 3.0.3
info:
  title: ClawManager Team bus
  version: v1
  description: |
    What a Team's worker reads and writes in Redis. It is what is safe for both the server of July
    2026 and later ones. A stream's entry has one field, `payload`, which holds a JSON object.

    A member gets `CLAWMANAGER_TEAM_` + `ENABLED`, `ID`, `MEMBER_ID` and `REDIS_URL`, and usually
    `ROLE`, `AUTORUN`, `SHARED_DIR`, `SYSTEM_PROMPT`, `CONFIG_PATH` or `CONFIG_JSON` (the roster),
    `CONSUMER_GROUP`, and `INBOX_KEY`, `EVENTS_KEY`, `PRESENCE_KEY` and `DLQ_KEY` for the first
    four keys below. Each key begins with `claw:team:<team id>:`. In an id inside a key, all but
    `A-Za-z0-9_:.-` becomes `-`.

    | Key | Holds |
    | --- | --- |
    | `inbox:<member>` | A stream of `Envelope`, read in the group `team-members` |
    | `events` | A stream of `Event`, which the server reads |
    | `presence` | A hash of `Presence` by member, renewed every 30 s |
    | `dlq` | A stream of `DeadLetter` |
    | `completion-ack:<completionId>:<attemptId>` | The server's `Verdict` on a success |
    | `completion-state:<completionId>` | The latest such `Verdict`, for a week |
    | `root:<rootTaskId>:state` | From later servers, `RootState` |
    | `maintenance` | From November's server, `Maintenance` |
    | `assignment-activity:<rootTaskId>:<assignmentId>` | `Activity`, for 120 s, for later servers |
    | `worker:<member>` | A random id of the worker that last wrote the presence, for 90 s. By it, two workers with one identity notice each other. No server reads it |

    ## Rules

    - Store an assignment before `XACK`. It is its root task, its id and its revision.
    - A higher revision supersedes a lower one, which then gets no more events.
    - **Never send `reply`, `outbound`, `team_send` or `task_completed`.** July's server takes any
      text in them for a successful result.
    - A failure is `task_failed`, never a `completion_proposed`. Without a file in `artifactRefs`,
      or with the words `without reply/completion`, July's server takes it for a mere warning.
    - After the outcome, send only answers to status checks. Progress would reopen the work.
    - The server drops an `eventId` that it has seen, so store an event and repeat it freely.
    - A file in the shared folder is called `/team/<path>`, wherever that folder really is.
paths: {}
components:
  schemas:
    Envelope:
      description: |
        A message to a member. Its keys may also be in snake case. It is only context, and gets no
        outcome, if `requiresCompletion` is false or `intent` or `businessDeliveryKind` says so.
      type: object
      required: [messageId, taskId]
      example:
        messageId: msg-9
        teamId: "4"
        from: leader
        to: writer
        intent: send
        taskId: team-4-task-12
        assignmentId: notes
        revision: 1
        text: Draft the release notes.
      properties:
        messageId: {type: string, minLength: 1, maxLength: 255}
        taskId: {type: string, minLength: 1, maxLength: 255}
        teamId: &text {type: string, nullable: true}
        from: *text
        to: {type: string, nullable: true, description: "This member, `broadcast`, or empty."}
        intent:
          type: string
          nullable: true
          description: |
            Context: `context`, `context_update`, `notification`, `peer_request`, `question`,
            `reminder`, `follow_up`, `member_result_confirmed`, `assignment_recovery_request` and
            `leader_synthesis_reminder`. `assignment_status_check` wants a `task_progress` with the
            `eventKind` `assignment_check_result`, and the `checkId`.
        businessDeliveryKind:
          type: string
          nullable: true
          description: "Context: `context`, `peer_request`, `notification`, `monitor`, `ambiguous`."
        requiresCompletion: {type: boolean, nullable: true, description: "By default, true."}
        rootTaskId: {type: string, nullable: true, maxLength: 255, description: Or else `taskId`.}
        rootMessageId: *text
        assignmentId: {type: string, nullable: true, maxLength: 255, description: Or else `workId`.}
        workId:
          {type: string, nullable: true, maxLength: 255, description: In a check it may end in `:r2`.}
        revision: {type: integer, nullable: true, description: "By default, 1."}
        phaseId: *text
        checkId: *text
        title: *text
        text: {type: string, nullable: true, description: "The work, from a leader."}
        prompt: {type: string, nullable: true, description: "The work, from the server."}
        responseLocale: *text
        executionType:
          type: string
          nullable: true
          description: |
            Since November, `single_member` marks a task that a user gave to this member alone. Its
            assignment id is `single-member`, and its outcome ends the root task. `prompt` holds
            any `followupContext`.
        contextRefs: {description: Files or links that belong to the work.}
    Event:
      description: One about an assignment repeats the ids of its envelope.
      type: object
      required: [v, protocolVersion, event, eventId, teamId, memberId, at]
      example:
        v: 1
        protocolVersion: 4
        event: completion_proposed
        eventId: e-3
        teamId: "4"
        memberId: writer
        at: "2026-07-12T09:00:00Z"
        messageId: msg-9
        taskId: team-4-task-12
        rootTaskId: team-4-task-12
        workId: notes
        assignmentId: notes
        revision: 1
        status: succeeded
        completionId: "completion:4:team-4-task-12:writer:notes:r1"
        attemptId: try-1
        completionSource: team_complete_task
        explicitCompletion: true
        summary: Drafted.
        resultMarkdown: Two fixes.
        artifactRefs: []
      properties:
        v: {type: integer, enum: [1]}
        protocolVersion: {type: integer, enum: [4]}
        event:
          type: string
          enum:
            - task_received
            - task_started
            - task_progress
            - assignment_heartbeat
            - completion_proposed
            - task_failed
        eventId: {type: string, minLength: 1}
        teamId: &string {type: string}
        memberId: *string
        at: {type: string, format: date-time}
        messageId: *string
        taskId: *string
        rootTaskId: *string
        rootMessageId: *string
        workId: *string
        assignmentId: *string
        revision: {type: integer}
        phaseId: *string
        status: {type: string, enum: [running, succeeded, failed, unknown]}
        eventKind: {type: string, enum: [worker_progress, assignment_check_result]}
        checkId: *string
        progress: {type: integer, minimum: 0, maximum: 100}
        summary: *string
        error: *string
        completionId:
          type: string
          description: >-
            `completion:<team>:<root task>:<member>:<assignment>:r<revision>`. The server counts one
            outcome for each, so add a new last part when the leader has sent an ended revision again.
        attemptId: {type: string, description: "New after a rejection, like `eventId`."}
        completionSource: {type: string, enum: [team_complete_task, runtime_error, runtime_processing]}
        explicitCompletion: {type: boolean}
        resultMarkdown: *string
        artifactRefs: &files {type: array, items: {type: string, pattern: ^/team/}}
        reviewVerdict: {type: string, enum: [pass, fail]}
        reviewedAssignmentId: *string
        reviewedRevision: {type: integer}
        reviewedArtifactRefs: *files
    Presence:
      description: The same goes into `status/<member>.json` in the shared folder.
      type: object
      required: [teamId, memberId, liveness, availability, lastSeenAt]
      properties:
        teamId: *string
        memberId: *string
        role: *string
        runtime: *string
        liveness: {type: string, enum: [online]}
        availability: {type: string, enum: [idle, busy, blocked]}
        runtimeStatus: {type: string, description: "`running`, or how the last work ended."}
        currentTaskId: *string
        lastSummary: *string
        lastSeenAt: {type: string, format: date-time}
    DeadLetter:
      description: An entry that is no envelope, or is for another Team or member.
      type: object
      required: [event, redisId, error]
      properties:
        event: {type: string, enum: [dlq]}
        teamId: *string
        memberId: *string
        redisId: *string
        error: *string
        message: {type: string, description: The start of the entry.}
    Verdict:
      type: object
      required: [decision]
      properties:
        decision: {type: string, enum: [accepted, rejected, deferred, needs_confirmation]}
        reason: *text
    RootState:
      description: Work for a root task that is over is skipped. With no such key, go on.
      type: object
      properties:
        terminal: {type: boolean, nullable: true}
        status:
          type: string
          nullable: true
          description: "Over: `succeeded`, `failed`, `cancelled` and `completed`."
    Maintenance:
      description: While it is `enabled`, as in a backup, a worker starts no turn.
      type: object
      properties:
        enabled: {type: boolean, nullable: true}
    Activity:
      type: object
      required: [schemaVersion, rootTaskId, assignmentId, turnState, observedAt]
      properties:
        schemaVersion: {type: integer, enum: [2]}
        rootTaskId: *string
        assignmentId: *string
        turnState: {type: string, enum: [starting, running, waiting_tool, finished]}
        observedAt: {type: string, format: date-time}
