#include "export/report/path_forms.h"

#include <ctype.h>
#include <string.h>

#include "compat/memory.h"

#define DIGITS "0123456789"
#define SEPARATORS "/.-_+~@"
#define SHORTEST_COMMIT_ID 7
#define SHORTEST_BUILD_NUMBER 4

char *path_normalized(const char *path)
{
    char *result = copy_string(path);
    char *start = result + (*path == '/'), *end = start;
    size_t depth = 0;
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        bool is_parent = length == 2 && !memcmp(path, "..", 2);
        if (is_parent && depth) {
            depth--;
            while (end > start && *--end != '/')
                continue;
        } else if (length > 1 || (length && *path != '.')) {
            depth += !is_parent;
            if (end > start)
                *end++ = '/';
            end = mempcpy(end, path, length);
        }
    }
    *end = '\0';
    return result;
}

static bool is_version(const char *word, size_t length, char before)
{
    char after = word[length];
    if (length >= SHORTEST_COMMIT_ID && strspn(word, DIGITS "abcdef") >= length)
        return strcspn(word, DIGITS) < length;
    if (*word == 'v')
        return length > 1 && strspn(word + 1, DIGITS) == length - 1;
    return isdigit((unsigned char)*word) &&
           (before == '.' || (after == '.' && isdigit((unsigned char)word[length + 1])) ||
            (before == '/' && after == '/') || strspn(word, DIGITS) >= SHORTEST_BUILD_NUMBER);
}

char *path_without_versions(const char *path)
{
    char *result = copy_string(path), *end = result;
    bool follows_version = false;
    for (char before = '/'; *path;) {
        size_t length = strcspn(path, SEPARATORS);
        /* A package's release number comes after its version: "2.17-326". */
        follows_version = is_version(path, length, before) ||
                          (follows_version && before != '/' && isdigit((unsigned char)*path));
        if (!follows_version)
            end = mempcpy(end, path, length);
        else if (before != '/' && end > result)
            end--;
        path += length;
        before = *path;
        if (before)
            *end++ = *path++;
    }
    *end = '\0';
    return result;
}

const char *path_tail(const char *path, size_t count)
{
    for (const char *at = path + strlen(path); at > path; at--)
        if (at[-1] == '/' && !--count)
            return at;
    return path;
}

size_t path_common_tail(const char *a, const char *b)
{
    size_t common = 0, a_left = strlen(a), b_left = strlen(b);
    for (size_t length = 1; a_left && b_left && a[--a_left] == b[--b_left]; length++)
        if ((!a_left || a[a_left - 1] == '/') && (!b_left || b[b_left - 1] == '/'))
            common = length;
    return common;
}
