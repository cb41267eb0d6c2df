package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

// tlsFlags say whom to trust over https.
type tlsFlags struct {
	caCert   string
	insecure bool
}

func (f *tlsFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.caCert, "ca-cert", "", "trust the certificates in this PEM `file` instead of the system's")
	set.BoolVar(&f.insecure, "insecure", false, "do not verify the server's certificate")
}

func (f *tlsFlags) config() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: f.insecure}
	if f.caCert == "" {
		return config, nil
	}
	certificates, err := os.ReadFile(f.caCert)
	if err != nil {
		return nil, fmt.Errorf("--ca-cert: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate", f.caCert)
	}
	return config, nil
}
