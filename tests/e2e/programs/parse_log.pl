# Parses made-up lines of a web server's log for a second of CPU time.
use strict;
package Log;

sub fields {
    my @fields = $_[0] =~ /^(\S+) \S+ \S+ \[(.*?)\] "(\w+) (.*?) HTTP.*?" (\d+) (\d+) "(.*?)" "(.*)"$/;
    $fields[3] =~ s/%([0-9a-f]{2})/chr hex $1/gei;
    @fields;
}

sub parse {
    my %hits;
    $hits{(fields($_))[3]}++ for @_;
}

my @lines = map { qq(10.0.0.$_ - - [01/Jan/2020:00:00:00 +0000] "GET /a%20b%2F$_ HTTP/1.1" 200 $_ "-" "curl") } 1 .. 500;
parse(@lines) while (times)[0] < 1;
