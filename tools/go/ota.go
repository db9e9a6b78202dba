// SPDX-License-Identifier: MIT

package hornet

import "errors"

const networkOTA = "hornetota"

var errNotOTA = errors.New(`the options for one-time addresses need the network "` + networkOTA + `"`)

// OTA holds the options of the network "hornetota": datagrams with one-time addresses, which pass
// no relay and have ports of their own.
type OTA struct {
	// PerFlow sends with lasting addresses, so an observer can tell that the packets are one flow's.
	PerFlow bool

	// Pad gives all packets of a flow one size.
	Pad bool

	// Certified shows a certificate from the host's AS. A server demands one of its callers.
	Certified bool

	// Errors reports each error from the network at once.
	Errors bool
}

func (ota OTA) set(fd int) error {
	for option, on := range map[int]bool{
		optOTAPerFlow:   ota.PerFlow,
		optOTAPad:       ota.Pad,
		optOTACertified: ota.Certified,
		optOTAErrors:    ota.Errors,
	} {
		if err := setInt(fd, solHornet, option, toInt(on)); err != nil {
			return explain(fd, "setsockopt", err)
		}
	}
	return nil
}
