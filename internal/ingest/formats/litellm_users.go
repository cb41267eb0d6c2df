package formats

import (
	"cmp"

	"github.com/valyala/fastjson"
)

// A liteLLMUser holds the people whom a row names, each of whom may be 0: the request's end user,
// the key's owner, and the account or machine that Claude Code has sent as its end user.
type liteLLMUser struct{ endUser, owner, client int32 }

func readLiteLLMUser(in *input, rec *record, metadata *fastjson.Value) (u liteLLMUser) {
	inner := record{object: metadata.GetObject(), text: rec.text}
	owner, _ := personName(cmp.Or(rec.label("user"), inner.label("user_api_key_user_id"), inner.label("user_api_key_user_email")))
	endUser, byClaudeCode := personName(cmp.Or(rec.label("end_user"), inner.label("user_api_key_end_user_id")))
	if u.owner = in.Person(owner); byClaudeCode {
		u.client = in.Person(endUser)
	} else {
		u.endUser = in.Person(endUser)
	}
	return u
}

// maxMachines is on how many machines one person may use a key. A key with more is a team's.
const maxMachines = 3

func setLiteLLMPeople(rows []liteLLMRow) {
	seen, clients := map[liteLLMUser]bool{}, map[int32]int{}
	for _, r := range rows {
		if r.client != 0 && !seen[r.liteLLMUser] {
			seen[r.liteLLMUser] = true
			clients[r.owner]++
		}
	}
	for _, r := range rows {
		if r.Person = cmp.Or(r.endUser, r.owner, r.client); r.client != 0 && clients[r.owner] > maxMachines {
			r.Person = r.client
		}
	}
}
