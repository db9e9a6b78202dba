// SPDX-License-Identifier: MIT

package hornet

import (
	"encoding/binary"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// From <linux/hornet_netlink.h>.
const (
	netlinkName    = "hornet\x00"
	netlinkVersion = 1
	cmdNodeGet     = 1
	attrNodeFamily = 2
)

// The kernel sizes the parts of a dump by the reader's buffer, from this size up.
const replySize = 8192

var errNoModule = fmt.Errorf("%w: the hornet module is not loaded", unix.EAFNOSUPPORT)

// attributes are those of one generic netlink message, by type.
type attributes map[uint16][]byte

func parseAttributes(data []byte) attributes {
	found := attributes{}
	for len(data) >= unix.NLA_HDRLEN {
		size := int(binary.NativeEndian.Uint16(data))
		if size < unix.NLA_HDRLEN || size > len(data) {
			break
		}
		found[binary.NativeEndian.Uint16(data[2:])] = data[unix.NLA_HDRLEN:size]
		data = data[min(len(data), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
	}
	return found
}

// ask sends a request without attributes, and returns the replies.
func ask(fd int, id uint16, command uint8, flags uint16) ([]attributes, error) {
	request, err := binary.Append(nil, binary.NativeEndian, struct {
		unix.NlMsghdr
		unix.Genlmsghdr
	}{
		unix.NlMsghdr{Len: unix.NLMSG_HDRLEN + unix.GENL_HDRLEN, Type: id, Flags: unix.NLM_F_REQUEST | flags},
		unix.Genlmsghdr{Cmd: command, Version: netlinkVersion},
	})
	if err != nil {
		return nil, err
	}
	if _, err := unix.Write(fd, request); err != nil {
		return nil, err
	}
	var replies []attributes
	for {
		buffer := make([]byte, replySize)
		n, err := unix.Read(fd, buffer)
		if err == unix.EINTR {
			continue
		} else if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			switch {
			case message.Header.Type == unix.NLMSG_DONE:
				return replies, nil
			case len(message.Data) < unix.GENL_HDRLEN:
				return nil, unix.EBADMSG
			case message.Header.Type == unix.NLMSG_ERROR:
				return nil, unix.Errno(-int32(binary.NativeEndian.Uint32(message.Data)))
			}
			replies = append(replies, parseAttributes(message.Data[unix.GENL_HDRLEN:]))
			if message.Header.Flags&unix.NLM_F_MULTI == 0 {
				return replies, nil
			}
		}
	}
}

// Family asks the module which address family it registered. Without the module, the error is
// EAFNOSUPPORT.
func Family() (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_GENERIC)
	if err != nil {
		return 0, os.NewSyscallError("netlink", err)
	}
	defer unix.Close(fd)

	// Asking for a missing family by name would make the kernel run modprobe.
	families, err := ask(fd, unix.GENL_ID_CTRL, unix.CTRL_CMD_GETFAMILY, unix.NLM_F_DUMP)
	if err != nil {
		return 0, os.NewSyscallError("netlink", err)
	}
	for _, family := range families {
		id := family[unix.CTRL_ATTR_FAMILY_ID]
		if string(family[unix.CTRL_ATTR_FAMILY_NAME]) != netlinkName || len(id) != 2 {
			continue
		}
		node, err := ask(fd, binary.NativeEndian.Uint16(id), cmdNodeGet, 0)
		if err != nil {
			return 0, os.NewSyscallError("netlink", err)
		}
		if len(node) == 1 && len(node[0][attrNodeFamily]) == 2 {
			return int(binary.NativeEndian.Uint16(node[0][attrNodeFamily])), nil
		}
	}
	return 0, errNoModule
}
