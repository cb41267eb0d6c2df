package sim

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/wire/serve"
)

// transferParams is kv_transfer_params, of either connector.
type transferParams struct {
	RemoteDecode  bool   `json:"do_remote_decode"`
	RemotePrefill bool   `json:"do_remote_prefill"`
	EngineID      string `json:"remote_engine_id"`

	// For nixl.
	RequestID string `json:"remote_request_id"`
	BlockIDs  []int  `json:"remote_block_ids"`
	Host      string `json:"remote_host"`
	Port      int    `json:"remote_port"`
	// Cached is the prefill worker's hit, which the decode worker reports as its own.
	Cached *int `json:"remote_prefill_cached_tokens,omitempty"`

	// For mooncake.
	TransferID string `json:"transfer_id,omitempty"`
	Bootstrap  string `json:"remote_bootstrap_addr,omitempty"`
}

// readTransfer gives a job the role that its kv_transfer_params ask for. A
// transfer_id tells mooncake from nixl.
func (a *api) readTransfer(j *job, text json.RawMessage) error {
	if text == nil {
		return nil
	}
	var params transferParams
	if err := json.Unmarshal(text, &params); err != nil {
		return fmt.Errorf("kv_transfer_params: %w", err)
	}
	j.handoff = handoff{engineID: params.EngineID, transferID: params.TransferID}
	nixl := params.TransferID == ""
	switch {
	case params.RemoteDecode && params.RemotePrefill:
		return errors.New("kv_transfer_params has both do_remote_decode and do_remote_prefill")
	case params.RemoteDecode:
		j.Role, j.handoff.engineID = engine.Export, j.rank.engineID
		if nixl {
			j.handoff.requestID = rand.Text()
		}
	case params.RemotePrefill:
		j.Role = engine.Import
		j.reply.cached = cmp.Or(params.Cached, j.reply.cached)
		if !a.exchange.engines[params.EngineID] {
			return fmt.Errorf("kv_transfer_params: remote_engine_id %.100q is no worker of this simulator", params.EngineID)
		}
		if nixl {
			j.handoff.requestID = params.RequestID
		} else if params.Bootstrap == "" {
			return errors.New("kv_transfer_params has a transfer_id but no remote_bootstrap_addr")
		}
	}
	return nil
}

// exportParams returns the kv_transfer_params of a finished job's answer. Only
// a nixl prefill has any: they tell the decode worker where the KV is.
func (a *api) exportParams(j *job) []byte {
	if j.Role != engine.Export || j.handoff.transferID != "" {
		return nil
	}
	blockIDs := make([]int, a.config.Simulator.Engine.BlocksFor(j.Prompt))
	for i := range blockIDs {
		blockIDs[i] = i + 1 // only their number is true to life
	}
	address := a.listener.Addr().(*net.TCPAddr)
	params, _ := json.Marshal(transferParams{ // the type always marshals
		RemotePrefill: true, EngineID: j.rank.engineID, RequestID: j.handoff.requestID,
		BlockIDs: blockIDs, Host: address.IP.String(), Port: address.Port, Cached: &j.Cached,
	})
	return params
}

// handleBootstrap is a mooncake prefill worker's directory of its ranks.
func (a *api) handleBootstrap(call *serve.Call) {
	type entry struct {
		EngineID string `json:"engine_id"`
	}
	ranks := make(map[int]entry)
	for i, r := range a.ranks {
		ranks[i] = entry{r.engineID}
	}
	if call.Path() != "/query" {
		call.Fail(http.StatusNotFound, "the bootstrap port serves only /query")
	} else if call.Allow(http.MethodGet) {
		serve.SendJSON(call, ranks)
	}
}
