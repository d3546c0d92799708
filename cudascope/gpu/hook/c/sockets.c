// Talks to cudascope itself, through the sockets in the folder of records.
#include "hook.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// Opens the folder of records, for use with openat. Returns -1 if there is none.
int open_records_folder(void) {
    const char* records = getenv("CUDASCOPE_RECORDS");
    return records ? open(records, O_PATH | O_CLOEXEC) : -1;
}

// Connects to the socket with this name. Returns -1 if nothing listens there.
int connect_to(const char* name) {
    int folder = open_records_folder();
    if (folder < 0) return -1;
    // Connect through the folder's descriptor, since its full path may not fit in `sun_path`.
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
    int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (peer >= 0 && connect(peer, (struct sockaddr*)&address, sizeof address)) {
        close(peer);
        peer = -1;
    }
    close(folder);
    return peer;
}

// Sends or receives exactly `size` bytes.
bool transfer(int peer, bool sending, const void* data, size_t size) {
    for (char* at = (char*)data; size;) {
        ssize_t done = sending ? send(peer, at, size, MSG_NOSIGNAL) : recv(peer, at, size, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        at += done, size -= done;
    }
    return true;
}

bool send_text(int peer, const char* text) { return transfer(peer, true, text, strlen(text)); }
