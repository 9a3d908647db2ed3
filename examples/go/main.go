// A minimal ClawManager agent: it registers, reports, and answers a health check.
package main

//go:generate go tool oapi-codegen -package api -generate types,client -response-type-suffix Result -o api/api.go ../../openapi/agent.yaml

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"example.invalid/agent/api"
)

var (
	ctx    = context.Background()
	health = map[string]any{"agent": "ok"}
)

type agent struct {
	client *api.ClientWithResponses
	id     string
	token  string
}

func main() {
	if os.Getenv("CLAWMANAGER_AGENT_ENABLED") != "true" {
		return
	}
	instance, err := strconv.ParseInt(os.Getenv("CLAWMANAGER_AGENT_INSTANCE_ID"), 10, 64)
	if err != nil {
		log.Fatal("CLAWMANAGER_AGENT_INSTANCE_ID must be a number")
	}
	a := &agent{id: fmt.Sprintf("go-%d-main", instance)}
	a.client, err = api.NewClientWithResponses(os.Getenv("CLAWMANAGER_AGENT_BASE_URL"),
		api.WithHTTPClient(&http.Client{Timeout: 10 * time.Second}),
		api.WithRequestEditorFn(func(_ context.Context, request *http.Request) error {
			request.Header.Set("Authorization", "Bearer "+a.token)
			return nil
		}))
	if err != nil {
		log.Fatal(err)
	}
	for { // A new session is the cure for a 401, and does no harm after any other failure.
		log.Printf("%v; registering again in 7 s", a.runSession(instance))
		time.Sleep(7 * time.Second)
	}
}

func (a *agent) runSession(instance int64) error {
	a.token = os.Getenv("CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN")
	reply, err := a.client.RegisterWithResponse(ctx, api.RegisterRequest{
		InstanceId: instance, AgentId: a.id, AgentVersion: "0.1.0", ProtocolVersion: "v1",
	})
	if err != nil || reply.JSON200 == nil {
		return fmt.Errorf("not registered: %v", check(reply, err))
	}
	session := reply.JSON200.Data
	a.token = session.SessionToken
	pause := min(session.HeartbeatIntervalSeconds, session.CommandPollIntervalSeconds)
	for ; ; time.Sleep(time.Duration(pause) * time.Second) {
		for _, step := range []func() error{a.heartbeat, a.report, a.runCommands} {
			if err := step(); err != nil {
				return err
			}
		}
	}
}

func (a *agent) heartbeat() error {
	return check(a.client.HeartbeatWithResponse(ctx, api.HeartbeatRequest{AgentId: a.id}))
}

func (a *agent) report() error {
	return check(a.client.ReportStateWithResponse(ctx, api.StateReportRequest{AgentId: a.id, Health: &health}))
}

func (a *agent) runCommands() error {
	for {
		reply, err := a.client.NextCommandWithResponse(ctx)
		if err != nil || reply.JSON200 == nil || reply.JSON200.Data.Command == nil {
			return check(reply, err)
		}
		command := reply.JSON200.Data.Command
		finish := api.FinishCommandRequest{AgentId: a.id, Status: "succeeded", Result: &map[string]any{"health": health}}
		if err := a.run(command); err != nil {
			why := err.Error()
			finish = api.FinishCommandRequest{AgentId: a.id, Status: "failed", ErrorMessage: &why}
		}
		if err := check(a.client.FinishCommandWithResponse(ctx, command.Id, finish)); err != nil {
			return err
		}
	}
}

func (a *agent) run(command *api.Command) error {
	if command.CommandType != "health_check" {
		return fmt.Errorf("%s is not supported", command.CommandType)
	}
	if err := check(a.client.StartCommandWithResponse(ctx, command.Id, api.StartCommandRequest{AgentId: a.id})); err != nil {
		return err
	}
	return a.report()
}

// check leaves out the server's own text, which can hold a token.
func check(reply interface{ StatusCode() int }, err error) error {
	if err == nil && reply.StatusCode() != http.StatusOK {
		return fmt.Errorf("the server answered %d", reply.StatusCode())
	}
	return err
}
