#pragma once

#include "nodelet/init/file/serve.h"

#define transfer_start(peer, method, override_permissions, err) file_serve(peer, method, open->header, err)
