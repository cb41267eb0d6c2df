package setup

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Trust says whom to trust over https.
type Trust struct {
	CACert   string `json:"ca_cert,omitempty" flag:"ca-cert" arg:"file" path:"true" help:"trust the certificates in this PEM file instead of the system's"`
	Insecure bool   `json:"insecure,omitempty" flag:"insecure" help:"do not verify the server's certificate"`
}

// ReadTLS returns the settings for a TLS client.
func (t Trust) ReadTLS() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: t.Insecure}
	if t.CACert == "" {
		return config, nil
	}
	certificates, err := os.ReadFile(t.CACert)
	if err != nil {
		return nil, fmt.Errorf("--ca-cert: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate", t.CACert)
	}
	return config, nil
}
