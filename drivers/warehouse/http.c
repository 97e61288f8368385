// SPDX-License-Identifier: MIT
/* Drives libcurl, in a way that another thread can interrupt. */
#include "drivers/warehouse/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/base/clock.h"

#define MOST_TRIES 14
#define MOST_TRIES_TO_CONNECT 3
#define SILENCE_S 120L
#define BODY_IN_MEMORY (1 << 20)

struct tm_http {
    struct tm_http_setup setup;
    char *ca_file;
    CURLM *multi;
    atomic_bool interrupted;
    int64_t deadline_us;
};

/* One try. */
struct exchange {
    CURL *easy;
    struct tm_reply *reply;
    GByteArray *body;
    int file;    /* Takes over from `body` once that is large; or -1. */
    int failure; /* Of that file, as errno. */
    CURLcode result;
    curl_off_t retry_after_s;
    char cause[CURL_ERROR_SIZE];
};

static void start_library(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

struct tm_http *tm_http_new(const struct tm_http_setup *setup)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct tm_http *http = g_new0(struct tm_http, 1);

    pthread_once(&once, start_library);
    http->setup = *setup;
    http->ca_file = g_strdup(setup->ca_file);
    http->multi = curl_multi_init();
    http->deadline_us = INT64_MAX;
    return http;
}

void tm_http_free(struct tm_http *http)
{
    curl_multi_cleanup(http->multi);
    g_free(http->ca_file);
    g_free(http);
}

void tm_http_interrupt(struct tm_http *http)
{
    http->interrupted = true;
    curl_multi_wakeup(http->multi);
}

void tm_http_limit(struct tm_http *http, int64_t limit_us)
{
    http->deadline_us = g_get_monotonic_time() + limit_us;
}

void tm_reply_clear(struct tm_reply *reply)
{
    g_clear_pointer(&reply->headers, g_hash_table_unref);
    g_clear_pointer(&reply->body, g_bytes_unref);
    reply->code = 0;
}

static bool is_called_off(const struct tm_http *http)
{
    return http->interrupted || g_get_monotonic_time() >= http->deadline_us;
}

/* Returns early when there is something for libcurl to do. */
static void doze(const struct tm_http *http, int64_t until_us)
{
    const int64_t left_us = MIN(until_us, http->deadline_us) - g_get_monotonic_time();

    curl_multi_poll(http->multi, NULL, 0, (int)CLAMP(left_us / TM_MILLISECOND + 1, 0, 1000), NULL);
}

static enum tm_status sleep_for(struct tm_http *http, int64_t duration_us, struct tm_error *error)
{
    const int64_t until_us = g_get_monotonic_time() + duration_us;

    while (!is_called_off(http) && g_get_monotonic_time() < until_us)
        doze(http, until_us);
    return is_called_off(http) ? tm_fail(error, TM_RETRY, "interrupted") : TM_OK;
}

static int64_t pause_after(unsigned tries)
{
    return (int64_t)(MIN(50 * TM_MILLISECOND * pow(1.5, tries), 5 * TM_SECOND) *
                     g_random_double_range(0.8, 1.2));
}

enum tm_status tm_http_pause(struct tm_http *http, unsigned tries, struct tm_error *error)
{
    return sleep_for(http, pause_after(tries), error);
}

static void spill(struct exchange *exchange)
{
    g_autofree char *path = NULL;

    if (exchange->file < 0 && (exchange->file = g_file_open_tmp(NULL, &path, NULL)) >= 0)
        unlink(path);
    errno = exchange->file < 0 ? errno : ENOSPC;
    if (exchange->file < 0 || write(exchange->file, exchange->body->data, exchange->body->len) !=
                                  (ssize_t)exchange->body->len)
        exchange->failure = errno;
    g_byte_array_set_size(exchange->body, 0);
}

static size_t take_body(char *bytes, G_GNUC_UNUSED size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;

    g_byte_array_append(exchange->body, (const guint8 *)bytes, (unsigned)size);
    if (exchange->body->len > BODY_IN_MEMORY)
        spill(exchange);
    return exchange->failure ? 0 : size;
}

static void keep_reply(struct exchange *exchange)
{
    struct tm_reply *reply = exchange->reply;

    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &reply->code);
    curl_easy_getinfo(exchange->easy, CURLINFO_RETRY_AFTER, &exchange->retry_after_s);
    reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (struct curl_header *header = NULL;
         (header = curl_easy_nextheader(exchange->easy, CURLH_HEADER, -1, header));)
        g_hash_table_insert(reply->headers, g_ascii_strdown(header->name, -1),
                            g_strdup(header->value));
    if (exchange->file < 0) {
        reply->body = g_bytes_new(exchange->body->data, exchange->body->len);
        return;
    }
    spill(exchange);

    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(exchange->file, FALSE, NULL);

    if (mapped)
        reply->body = g_mapped_file_get_bytes(mapped);
    else
        exchange->failure = ENOMEM;
}

static void prepare(const struct tm_http *http, const struct tm_call *call,
                    struct exchange *exchange)
{
    CURL *easy = exchange->easy;

    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "https,http");
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)g_str_equal(call->method, "HEAD"));
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "tidemark/" TM_VERSION);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, SILENCE_S);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->cause);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    /* What is not encrypted must not leave this machine. */
    if (g_ascii_strncasecmp(call->url, "https:", strlen("https:")) != 0)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (http->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, http->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (call->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->size);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body);
    }
    if (call->sigv4) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, call->sigv4);
        curl_easy_setopt(easy, CURLOPT_USERNAME, call->key_id);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, call->secret);
    }
}

static CURLcode perform(const struct tm_http *http, CURL *easy)
{
    const CURLMsg *message = NULL;
    int count = 0;

    curl_multi_add_handle(http->multi, easy);
    while (!is_called_off(http) && curl_multi_perform(http->multi, &count) == CURLM_OK &&
           !(message = curl_multi_info_read(http->multi, &count)))
        doze(http, INT64_MAX);

    const CURLcode result = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;

    curl_multi_remove_handle(http->multi, easy);
    return result;
}

static void try_once(const struct tm_http *http, const struct tm_call *call,
                     const GPtrArray *credentials, struct exchange *exchange)
{
    /* libcurl 7 would sign the header that this takes away. */
    struct curl_slist *headers = call->sigv4 ? NULL : curl_slist_append(NULL, "Expect:");

    for (size_t i = 0; call->headers && call->headers[i]; i++)
        headers = curl_slist_append(headers, call->headers[i]);
    for (unsigned i = 0; i < credentials->len; i++)
        headers = curl_slist_append(headers, credentials->pdata[i]);
    exchange->easy = curl_easy_init();
    exchange->body = g_byte_array_new();
    exchange->file = -1;
    prepare(http, call, exchange);
    curl_easy_setopt(exchange->easy, CURLOPT_HTTPHEADER, headers);
    tm_reply_clear(exchange->reply);
    if ((exchange->result = perform(http, exchange->easy)) == CURLE_OK)
        keep_reply(exchange);
    if (exchange->file >= 0)
        close(exchange->file);
    g_byte_array_unref(exchange->body);
    curl_easy_cleanup(exchange->easy);
    curl_slist_free_all(headers);
}

static enum tm_status judge(const struct tm_http *http, const struct exchange *exchange,
                            struct tm_error *error)
{
    const char *name = http->setup.name;
    const char *cause = *exchange->cause ? exchange->cause : curl_easy_strerror(exchange->result);
    const long code = exchange->reply->code;

    if (exchange->failure) {
        tm_fail(error, TM_FAILED, "cannot keep a reply of %s in %s: %s", name, g_get_tmp_dir(),
                g_strerror(exchange->failure));
        return tm_hint(error, "make room there, or set TMPDIR");
    }
    if (exchange->result == CURLE_PEER_FAILED_VERIFICATION ||
        exchange->result == CURLE_SSL_CACERT_BADFILE) {
        tm_fail(error, TM_FAILED, "the certificate of %s is not trusted: %s", name, cause);
        return tm_hint(error, "check the address, or name its authority's file with sslrootcert=");
    }
    if (exchange->result != CURLE_OK) {
        tm_fail(error, TM_RETRY, "no answer from %s: %s", name, cause);
        return tm_hint(error, "check the URL and the network; https_proxy names a proxy");
    }
    if (code == 429 || code == 500 || (code >= 502 && code <= 504) ||
        (http->setup.is_passing && http->setup.is_passing(exchange->reply)))
        return tm_fail(error, TM_RETRY, "%s is busy or in trouble (HTTP status %ld)", name, code);
    return TM_OK;
}

static unsigned most_tries(CURLcode result)
{
    return result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY ||
                   result == CURLE_COULDNT_CONNECT || result == CURLE_OPERATION_TIMEDOUT
               ? MOST_TRIES_TO_CONNECT
               : MOST_TRIES;
}

enum tm_status tm_http_call(struct tm_http *http, const struct tm_call *call,
                            struct tm_reply *reply, struct tm_error *error)
{
    const bool authorizes = http->setup.authorize && !call->anonymous;
    bool refused = false, renewed = false;

    for (unsigned tries = 0;; tries++) {
        g_autoptr(GPtrArray) credentials = g_ptr_array_new_with_free_func(g_free);
        struct exchange exchange = {.reply = reply};

        if (authorizes)
            TM_TRY(http->setup.authorize(http->setup.context, refused, credentials, error));
        try_once(http, call, credentials, &exchange);

        const enum tm_status status = judge(http, &exchange, error);

        refused = authorizes && status == TM_OK && reply->code == 401 && !renewed;
        renewed |= refused;
        if (refused)
            continue;
        if (status != TM_RETRY || tries + 1 >= most_tries(exchange.result))
            return status;
        TM_TRY(sleep_for(http, MAX(pause_after(tries), MIN(exchange.retry_after_s, 60) * TM_SECOND),
                         error));
    }
}

enum tm_status tm_http_check_address(const char *url, struct tm_error *error)
{
    static const char *const loopback[] = {"localhost", "127.0.0.1", "::1", NULL};
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
    const char *host = uri && !g_uri_get_userinfo(uri) ? g_uri_get_host(uri) : NULL;

    if (host && *host &&
        (g_str_equal(g_uri_get_scheme(uri), "https") ||
         (g_str_equal(g_uri_get_scheme(uri), "http") && g_strv_contains(loopback, host))))
        return TM_OK;
    tm_fail(error, TM_FAILED, "an endpoint is not of the form https://host[:port]");
    return tm_hint(error, "credentials go to it, so plain http:// is taken only for localhost");
}
