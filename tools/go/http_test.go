// SPDX-License-Identifier: MIT

package hornet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// web starts a server, with TLS and HTTP/2 if secure. It returns a client and the server's URL.
func web(t *testing.T, secure bool, handler http.HandlerFunc) (*http.Client, string) {
	server := &httptest.Server{Listener: listen(t), Config: &http.Server{Handler: handler}, EnableHTTP2: secure}
	t.Cleanup(server.Close)
	scheme := "http://"
	if secure {
		scheme = "https://"
		server.StartTLS()
	} else {
		server.Start()
	}
	client := server.Client()
	client.Timeout = patience
	transport := client.Transport.(*http.Transport)
	transport.DialContext = dial
	if secure {
		// The name in httptest's certificate.
		transport.TLSClientConfig.ServerName = "example.com"
	}
	return client, scheme + public(server.Listener.Addr())
}

func TestHTTP(t *testing.T) {
	for protocol, secure := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		t.Run(protocol, func(t *testing.T) {
			client, url := web(t, secure, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Peer", r.RemoteAddr)
				w.Write(must(io.ReadAll(r.Body)))
			})
			post := func(size int) (peer string) {
				sent := random(size)
				response, err := client.Post(url, "", bytes.NewReader(sent))
				if err != nil {
					t.Error(err)
					return ""
				}
				defer response.Body.Close()
				got, err := io.ReadAll(response.Body)
				if err != nil || !bytes.Equal(got, sent) || response.Proto != protocol {
					t.Errorf("%s gave %d of %d bytes, %v", response.Proto, len(got), size, err)
				}
				return response.Header.Get("Peer")
			}
			if first, second := post(10), post(1<<20); first != second || !strings.HasPrefix(first, peerPrefix) {
				t.Errorf("the connection was not used again: %q, %q", first, second)
			}
			var group sync.WaitGroup
			for range 8 {
				group.Add(1)
				go func() {
					defer group.Done()
					post(50000)
				}()
			}
			group.Wait()
		})
	}
}

func TestHTTPCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	noticed := make(chan bool)
	client, url := web(t, false, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
		close(noticed)
	})
	_, err := client.Do(must(http.NewRequestWithContext(ctx, "GET", url, nil)))
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-noticed
}

// A body without a length ends with its connection, so only the socket can tell that it is short.
func TestHTTPBodyCutShort(t *testing.T) {
	started := make(chan bool)
	client, url := web(t, false, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nthe first half")
		<-started
		conn.(*Conn).SetLinger(0)
		conn.Close()
	})
	response := must(client.Get(url))
	close(started)
	var failure *net.OpError
	if _, err := io.ReadAll(response.Body); !errors.As(err, &failure) || ReasonOf(err) != ReasonReset {
		t.Fatal(err)
	}
}
