package deploy_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

const jobsPath = "/apis/batch/v1/namespaces/load/jobs"

// The API server warns of a Job whose pods would break the strictest security standard.
const namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: load, labels: {pod-security.kubernetes.io/warn: restricted}}}`

// A job is what the test needs of a Job as the API server stores it.
type job struct {
	Spec struct {
		CompletionMode           string
		Completions, Parallelism int
		Template                 struct {
			Spec struct {
				Containers []struct{ Args []string }
			}
		}
	}
}

func TestRealKubernetes(t *testing.T) {
	t.Parallel()
	api := startAPIServer(t)
	api.create(t, "/api/v1/namespaces", namespace)
	shardsText, mergeText := string(testenv.Must(os.ReadFile(shipped("job.yaml")))), string(testenv.Must(os.ReadFile(shipped("merge-job.yaml"))))

	for _, c := range []struct{ old, broken, want string }{
		{"completionMode:", "completionsMode:", `unknown field \"spec.completionsMode\"`},
		{"restartPolicy: Never", "restartPolicy: Always", "restartPolicy"},
		{"completionMode: Indexed", "completionMode: NonIndexed", "requires indexed completion mode"},
		{"runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"},
	} {
		_, err := api.send(http.MethodPost, jobsPath+"?fieldValidation=Strict&dryRun=All", strings.Replace(shardsText, c.old, c.broken, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: error %v, want %s", c.broken, err, c.want)
		}
	}

	shards, merge := api.create(t, jobsPath, shardsText), api.create(t, jobsPath, mergeText)
	if spec := shards.Spec; spec.CompletionMode != "Indexed" || spec.Parallelism != spec.Completions {
		t.Fatalf("the shards would not all run at once, each with an index: %+v", spec)
	}
	playJobs(t, shards, merge)
}

// playJobs stands in for the kubelet: it runs the Jobs' command lines, with their
// variables expanded and a folder for their volume, though for seconds and not minutes.
func playJobs(t *testing.T, shards, merge job) {
	turnload, results := testenv.Build(t, "cmd/turnload"), t.TempDir()
	endpoint, start := startSimulator(t, turnload), strconv.FormatInt(time.Now().Unix()+5, 10)
	expand := strings.NewReplacer("$(ENDPOINT)", endpoint, "$(START_AT)", start, "/results", results)
	argsOf := func(j job) (args []string) {
		for _, arg := range j.Spec.Template.Spec.Containers[0].Args {
			args = append(args, expand.Replace(arg))
		}
		return args
	}
	if !slices.Contains(argsOf(shards), "--endpoint="+endpoint) {
		t.Fatal("the Job does not take its endpoint from the ConfigMap")
	}

	var pods sync.WaitGroup
	for index := range shards.Spec.Completions {
		pod := exec.Command(turnload, append(argsOf(shards), "--duration=5s", "--shrink=16")...)
		pod.Env = []string{"JOB_COMPLETION_INDEX=" + strconv.Itoa(index)}
		pods.Go(func() {
			if output, err := pod.CombinedOutput(); err != nil {
				t.Errorf("pod %d: %v\n%s", index, err, output)
			}
		})
	}
	pods.Wait()
	run(t, exec.Command(turnload, argsOf(merge)...))
	checkMerged(t, filepath.Join(results, start))
}

type apiServer struct {
	url, token string
	client     *http.Client
}

// startAPIServer starts etcd and kube-apiserver on loopback. No controller and no node joins them.
func startAPIServer(t *testing.T) *apiServer {
	etcd, server, dir := testenv.Program(t, "etcd"), testenv.Program(t, "kube-apiserver"), t.TempDir()
	store, peer := "http://127.0.0.1:"+testenv.FreePort(t), "http://127.0.0.1:"+testenv.FreePort(t)
	testenv.Start(t, exec.Command(etcd, "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	testenv.Eventually(t, "etcd", func() bool { return testenv.Answers(store + "/health") })

	port := testenv.FreePort(t)
	api := &apiServer{url: "https://127.0.0.1:" + port, token: rand.Text(), client: &http.Client{
		Timeout: time.Minute,
		// The server makes up its own certificate.
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}}
	tokens := testenv.WriteFile(t, filepath.Join(dir, "tokens.csv"), []byte(api.token+",test,test,system:masters\n"))
	key := testenv.WriteFile(t, filepath.Join(dir, "accounts.pem"),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(testenv.Must(rsa.GenerateKey(rand.Reader, 2048)))}))
	testenv.Start(t, exec.Command(server, "--etcd-servers", store, "--cert-dir", dir, "--token-auth-file", tokens,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type=none",
		"--service-account-issuer", api.url, "--service-account-key-file", key, "--service-account-signing-key-file", key))
	testenv.Eventually(t, "kube-apiserver", func() bool {
		_, err := api.send(http.MethodGet, "/readyz", "")
		return err == nil
	})
	return api
}

// send takes a warning for an error.
func (api *apiServer) send(method, path, yaml string) ([]byte, error) {
	req := testenv.Must(http.NewRequest(method, api.url+path, strings.NewReader(yaml)))
	req.Header.Set("Authorization", "Bearer "+api.token)
	req.Header.Set("Content-Type", "application/yaml")
	resp, err := api.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if warnings := resp.Header.Values("Warning"); resp.StatusCode >= 300 || len(warnings) > 0 {
		return nil, fmt.Errorf("%s %s: %s", resp.Status, warnings, body)
	}
	return body, err
}

func (api *apiServer) create(t *testing.T, path, yaml string) (stored job) {
	t.Helper()
	body, err := api.send(http.MethodPost, path+"?fieldValidation=Strict", yaml)
	if err == nil {
		err = json.Unmarshal(body, &stored)
	}
	if err != nil {
		t.Fatal(err)
	}
	return stored
}
