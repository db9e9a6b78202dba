// SPDX-License-Identifier: MIT

// Package hornet gives AF_HORNET sockets the interfaces of package net. It needs Linux, the
// hornet module and a running node, but neither cgo nor libhornet.
//
// The network is "hornet" for streams and "hornetgram" for datagrams. "tcp" and "udp" mean the
// same, so that the functions fit where a library names the network itself:
//
//	client := http.Client{Transport: &http.Transport{DialContext: hornet.DialContext}}
//	response, err := client.Get("http://NAME.anon/")
//
//	listener, err := hornet.Listen("hornet", ":80")
//	err = http.Serve(listener, handler)
//
// "hornetota" is for datagrams with one-time addresses, which have the options in [OTA].
//
// NAME is an identity or a registered name. No name ever goes to DNS, and nothing falls back
// to IP.
//
// Every error but [io.EOF] from a socket is a [*net.OpError]. [errors.Is] finds its errno, and
// [ReasonOf] tells more.
package hornet
