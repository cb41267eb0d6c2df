package modelconfig

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/shape"
)

// A refusal is an answer other than the file. Nothing that the server wrote is shown, since it may repeat the token.
type refusal struct {
	host, file string
	status     int
	code       string
	hadToken   bool
}

func (r *refusal) isMissing() bool { return r.status == http.StatusNotFound }

func (r *refusal) Error() string {
	access := "set HF_TOKEN or run hf auth login"
	if r.hadToken {
		access = "see that the token is valid and may read it"
	}
	switch {
	case r.code == "GatedRepo":
		return fmt.Sprintf("the model is gated: accept its terms on %s, and %s", r.host, access)
	case r.code == "EntryNotFound":
		return fmt.Sprintf("the model on %s has no %s", r.host, r.file)
	case r.isMissing(), r.status == http.StatusUnauthorized, r.status == http.StatusForbidden:
		return fmt.Sprintf("there is no such file or folder, and %s shows no such model (status %d). If it is private, %s", r.host, r.status, access)
	}
	return fmt.Sprintf("%s answered the request for %s with status %d", r.host, r.file, r.status)
}

// download gets a file of a model's main branch.
func (h hub) download(id, file string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, h.endpoint+"/"+id+"/resolve/main/"+file, nil)
	if err != nil || request.URL.Host == "" {
		return nil, errors.New("HF_ENDPOINT is no URL such as https://huggingface.co") // it may hold a password
	}
	host := request.URL.Host
	request.Header.Set("User-Agent", "turnload")
	if h.token != "" {
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	client := &http.Client{Timeout: h.timeout, CheckRedirect: keepTokenAtHub}
	response, err := client.Do(request)
	if err != nil {
		return nil, h.failure(host, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, &refusal{host, file, response.StatusCode, response.Header.Get("X-Error-Code"), h.token != ""}
	}
	text, err := files.NewReader(response.Body)
	if err != nil {
		return nil, h.failure(host, err)
	}
	defer text.Close()
	data, err := io.ReadAll(io.LimitReader(text, shape.MaxConfigBytes+1))
	if err != nil {
		return nil, h.failure(host, err)
	}
	return data, nil
}

// keepTokenAtHub is stricter than net/http, which lets a token follow to a subdomain, another port, or plain HTTP.
func keepTokenAtHub(next *http.Request, before []*http.Request) error {
	if len(before) >= 10 {
		return errors.New("too many redirects")
	}
	next.Header.Del("Referer")
	if hub := before[0].URL; next.URL.Scheme != hub.Scheme || next.URL.Host != hub.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

// failure leaves out the URL, which is signed after a redirect, and the token, which a broken answer may repeat.
func (h hub) failure(host string, err error) error {
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause.Err
	}
	text := err.Error()
	if h.token != "" {
		text = strings.ReplaceAll(text, h.token, "TOKEN")
	}
	quoted := strconv.QuoteToASCII(text[:min(len(text), 300)])
	return fmt.Errorf("there is no such file or folder, and fetching it from %s failed: %s", host, strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
}
