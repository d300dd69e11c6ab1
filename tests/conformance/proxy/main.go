// A reverse proxy set up as the one on an E2B node is: cleartext HTTP/2 or HTTP/1.1 in, and
// HTTP/1.1 without keep-alive or compression out. Usage: proxy ADDRESS URL
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	target, err := url.Parse(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	server := http.Server{Addr: os.Args[1], Handler: proxy, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	log.Fatal(server.ListenAndServe())
}
