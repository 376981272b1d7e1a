/* Prints the public rows of the method table, a JSON object on each line, for the tests that are made from it. */
#include "proto/wire/method.h"

#include <stdio.h>

int main(void) {
#define X(id, service, rpc, owner, scope, realm, reach, shape, effect, limit) \
    printf("{\"name\":\"%s\",\"owner\":\"" #owner "\",\"scope\":\"" #scope "\",\"realm\":\"" #realm \
           "\",\"reach\":\"" #reach "\",\"shape\":\"" #shape "\",\"effect\":\"" #effect "\"}\n", \
           method_name(method_get(METHOD_##id)).text);
    PUBLIC_METHODS(X)
#undef X
    return fflush(stdout) != 0;
}
