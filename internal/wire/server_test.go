package wire

import (
	"strings"
	"testing"
)

func TestRefusalAdvice(t *testing.T) {
	const dropMinTokens = `--extra-body '{"min_tokens":null}'`
	for _, c := range []struct {
		server        Server
		message, want string
	}{
		{VLLM, "The min_tokens, min_p, and logit_bias sampling parameters are not yet supported with speculative decoding.", dropMinTokens},
		{SGLang, "min_new_tokens=8 is unavailable when skip_tokenizer_init=True (requires tokenizer for eos_token_id).", dropMinTokens},
		{VLLM, "min_tokens must be less than or equal to max_tokens=1, got 8.", dropMinTokens},
		{VLLM, "prompt: data did not match any variant of untagged enum StringOrArray at line 1 column 90", "use --api chat"},
		{OpenAI, "Unmapped prompt format. Your prompt is neither a list of strings nor a string.", "use --api chat"},
		{VLLM, "Validation: Unsupported parameter(s): `return_token_ids`", "use --server dynamo"},
		{Dynamo, "[{'type': 'extra_forbidden', 'loc': ('body', 'nvext'), 'msg': 'Extra inputs are not permitted'}]", "use --server trtllm"},
		{VLLM, "Unknown parameter: 'ignore_eos'.", "use --server openai"},
		{VLLM, "unknown field `return_token_ids`", "whichever it is"},

		{VLLM, "The min_p and logit_bias sampling parameters are not yet supported with speculative decoding.", ""},
		{VLLM, "[{'type': 'missing', 'loc': ('body', 'model'), 'input': {'ignore_eos': True, 'return_token_ids': True}}]", ""},
		{Dynamo, "[{'type': 'missing', 'input': {'ignore_eos': True, 'nvext': {'extra_fields': []}}}]", ""},
		{OpenAI, "Unknown parameter: 'ignore_eos'.", ""},
	} {
		if got := c.server.RefusalAdvice(c.message); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s, %q:\ngot  %q\nwant %q", c.server, c.message, got, c.want)
		}
	}
}
